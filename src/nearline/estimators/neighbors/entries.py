"""The docstring entries of the neighbours estimators. `runtime.docstrings` fills them in."""

from nearline.estimators import entries

_ARGUMENTS = {
    "n_neighbors": """
        n_neighbors : int, default 5
            How many neighbours each query has.
    """,
    "radius": """
        radius : float, default 1.0
            The greatest distance at which a row is a neighbour.
    """,
    "weights": """
        weights : {"uniform", "distance", "gaussian", "softmax"} or callable, default "uniform"
            A neighbour at distance d counts 1, 1/d, exp(−d² / 2 bandwidth²) or exp(−d / temperature). With
            "distance", exact matches vote alone. A callable maps a 2-D array of distances to one of weights.
    """,
    "algorithm": """
        algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default "auto"
            A hint to search a tree or to scan the rows. It changes the speed, never the answer.
        leaf_size : int, default 30
            Accepted as in scikit-learn. It changes nothing.
    """,
    "p": """
        p : float, default 2
            The power of the Minkowski distance: any number above 0, or infinity.
    """,
    "metric": """
        metric : str, callable or DistanceMetric, default "minkowski"
            Any name that scikit-learn accepts, "inner_product", whose distance is -x·q, or a function of two rows.
            With "precomputed", each row of X holds its distances to the training rows.
    """,
    "metric_params": """
        metric_params : dict, optional
            The metric's arguments, such as `w` for "minkowski", `V` for "seuclidean", and `VI` for "mahalanobis".
    """,
    "weight_scales": """
        bandwidth : float, optional
            The width of the "gaussian" weights. By default it is the distance of each query's furthest voter.
        temperature : float, default 1.0
            The distance over which the "softmax" weights fall by a factor of e.
    """,
    "include_ties": """
        include_ties : bool, default False
            Whether every row at the k-th distance votes, so that the order of the rows cannot matter.
    """,
    "tie_break": """
        tie_break : {"first", "nearest"}, default "first"
            Whether a tied vote goes to the first of the tied classes, or to the one with the nearest voter.
    """,
    "class_weight": """
        class_weight : dict or "balanced", optional
            A factor for the votes of each class, by its label. "balanced" divides them by the class's total weight.
    """,
    "n_neighbors_to_try": """
        n_neighbors : int or list of int, default 1 to 30
            The values of k to try. Those above the rows that a fold can learn from are left out.
        cv : int, splitter or list of splits, optional
            By default each row, or each of the `groups`, is held out in turn, and all predictions are scored together.
            Anything else means what it does in scikit-learn, and the folds' scores are averaged.
    """,
    "weights_to_try": """
        weights : {"uniform", "distance", "gaussian", "softmax"}, callable, or a list of them, default "uniform"
            The weightings to try. A neighbour at distance d counts 1, 1/d, exp(−d² / 2 bandwidth²) or
            exp(−d / temperature). A callable maps a 2-D array of distances to one of weights.
    """,
    "p_to_try": """
        p : float or list of float, default 2
            The powers of the Minkowski distance to try.
    """,
}

_ATTRIBUTES = {
    "search_attributes": """
        effective_metric_ : str or callable
            The metric in use. A Minkowski distance with p of 1, 2 or infinity goes by its own name.
        effective_metric_params_ : dict
            The arguments of that metric.
        n_samples_fit_ : int
            The number of training rows.
        $columns_seen
    """,
    "class_attributes": """
        classes_ : array of shape (n_classes,), or a list of them
            The sorted labels. With several outputs, the list has an array for each.
        outputs_2d_ : bool
            Whether there are several outputs.
    """,
    "choice_attributes": """
        n_neighbors_ : int
            The k of the best candidate. Of candidates with equal scores, the first is best.
        weights_ : str or callable
            Its weighting.
        p_ : float
            Its power.
        best_params_ : dict
            Those three, by the names of the arguments.
        best_score_ : float
            Its mean score.
        best_index_ : int
            Its place in `cv_results_`.
        cv_results_ : dict of arrays of shape (n_candidates,)
            The settings and scores of all candidates, under the keys of `GridSearchCV` but without times.
            "stderr_test_score" is the standard error of "mean_test_score".
    """,
}

_METHODS = {
    "X_to_index": """
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, which are copied. Those of a Dask collection stay on the workers.
    """,
    "X_to_add": """
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows, which are numbered after the others.
    """,
    "X_or_training_rows": """
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            The queries. By default they are the training rows, none of which is its own neighbour. With Dask input,
            the result is lazy.
    """,
    "X_to_predict": """
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The rows to answer for. With None, each training row is predicted from the others. With Dask input, the
            result is lazy.
    """,
    "X_to_transform": """
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to answer for. With Dask input, the result is lazy.
    """,
    "y_of_outputs": """
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class of each row, for each output.
    """,
    "sample_weight_of_votes": """
        sample_weight : array-like of shape (n_samples,), optional
            A factor of at least 0 for each row's vote. A row of weight 0 is passed over, as if it were not there.
    """,
    "n_neighbors_of_query": """
        n_neighbors : int, optional
            How many neighbours to find for each query. The default is the model's.
    """,
    "radius_of_query": """
        radius : float or array-like of shape (n_queries,), optional
            The greatest distance, for all queries or for each. The default is the model's.
    """,
    "return_distance": """
        return_distance : bool, default True
            Whether to return the distances as well as the row numbers.
    """,
    "mode_of_graph": """
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether the entries of the graph are 1, or the distances.
    """,
    "explain_sections": """
        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The rows to answer for, in memory. With None, each training row is predicted from the others.

        Returns
        -------
        list of Bunch
            For each query, its `prediction`, and four arrays about its voters, nearest first: `neighbors`, their
            numbers among the training rows; their `distances`; their `labels` or targets; and their `weights`, which
            sum to 1.
    """,
    "partial_fit_of_classifier": """
        The answers are then those of one `fit` on all rows. New labels may come at any time.

        Parameters
        ----------
        $X_to_add
        $y_of_outputs
        classes : array-like of shape (n_classes,), or a list of them for several outputs, optional
            Labels that are to be in `classes_` even before any row has them.
        $sample_weight_of_votes

        $returns_self
    """,
    "partial_fit_of_regressor": """
        The answers are then those of one `fit` on all rows.

        Parameters
        ----------
        $X_to_add
        $y_targets
        $sample_weight_of_votes

        $returns_self
    """,
    "X_of_graph": """
        X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted neighbours model
            The rows. A model stands for its training rows, and must have the same metric. With Dask input, the result
            is lazy.
    """,
    "graph_keywords": """
        $mode_of_graph
        $metric
        $p
        $metric_params
        include_self : bool or "auto", default False
            Whether a row counts as its own neighbour. With "auto" it does where `mode` is "connectivity".
        $n_jobs
    """,
}

ENTRIES = entries.ENTRIES | _ARGUMENTS | _ATTRIBUTES | _METHODS
