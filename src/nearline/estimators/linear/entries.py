"""The docstring entries that the linear models share, with those of all estimators."""

from nearline.estimators.entries import ENTRIES

LINEAR_ENTRIES = ENTRIES | {
    "X_train_sparse": """
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
    """,
    "y_one_target": """
        y : array-like of shape (n_samples,)
            The number to predict for each row.
    """,
    "classes_to_come": """
        classes : array-like of shape (n_classes,), optional
            All the labels that will ever occur. The first call needs them.
    """,
    "groups_for_cv": """
        groups : array-like of shape (n_samples,), optional
            A label for each row, which is passed to the splitter in `cv`, such as `GroupKFold`.
    """,
    "rows_of_the_fit": """
        X : array-like of shape (n_samples, n_features)
            The rows that the model was fitted to, in memory. Any others are refused.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
    """,
    "weights_of_the_fit": """
        sample_weight : array-like of shape (n_samples,), optional
            Their weights, if the fit had any.
    """,
    "confidence_level": """
        level : float, default 0.95
            The confidence level of the intervals, between 0 and 1.
    """,
    "target_number": """
        target : int, optional
            The number of the target to report on. It is needed if there are several.
    """,
    "X_of_curve": """
        X : array-like of shape (n_samples, n_features) or (n_samples,)
            The training rows, or the values of a single variable.
    """,
    "fit_intercept": """
        fit_intercept : bool, default True
            Whether to fit an intercept. Without one, the plane passes through 0.
    """,
    "fit_intercept_unpenalised": """
        fit_intercept : bool, default True
            Whether to fit an intercept, which is not penalised. Without one, the plane passes through 0.
    """,
    "copy_X": """
        copy_X : bool, default True
            Accepted as in scikit-learn, and changes nothing: X is neither copied nor changed.
    """,
    "positive": """
        positive : bool, default False
            Whether to keep every coefficient at or above 0.
    """,
    "cv_or_leave_one_out": """
        cv : int, splitter or list of splits, optional
            Folds to use in place of leave-one-out: their number, a splitter of scikit-learn's, or pairs of the row
            numbers to train on and to hold out.
    """,
    "curved_basis": """
        basis : PolynomialBasis or GaussianBasis, optional
            Features to use in place of the columns, for a curved boundary. It needs dense X.
    """,
    "optional_basis_": """
        basis_ : PolynomialBasis, GaussianBasis or None
            The fitted basis, if one was given. The attributes that have n_features are then in its features.
    """,
    "regression_plane": """
        coef_ : array of shape (n_features,) or (n_targets, n_features)
            The coefficient of each feature.
        intercept_ : float, or array of shape (n_targets,)
            The fitted value where all features are 0.
    """,
    "standard_errors": """
        coef_stderr_ : array of shape (n_features,) or (n_targets, n_features)
            The standard errors of `coef_`, with NaN where the data does not determine a coefficient.
        intercept_stderr_ : float, or array of shape (n_targets,)
            The standard error of `intercept_`.
        rank_ : int
            The number of independent features.
    """,
    "classes_": """
        classes_ : array of shape (n_classes,)
            The labels, sorted.
    """,
    "discriminants": """
        coef_ : array of shape (1, n_features) or (n_classes, n_features)
            The weights w of the one discriminant for two classes, or of each class's.
        intercept_ : array of shape (1,) or (n_classes,)
            The constant of each discriminant.
    """,
    "returns_scores": """
        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_classes)
            For two classes, one score, which is at least 0 for `classes_[1]`. For more, a score for each class, and
            the highest wins.
    """,
    "perceptron_schedule": """
        max_iter : int or "auto", default "auto"
            The most epochs. "auto" is 1000, and more for small data if `tol` is "auto" too.
        tol : float, "auto" or None, default "auto"
            The least fall in the loss for each row that counts as an improvement. None never stops for lack of one.
            "auto" is 1e-3, but if `max_iter` is "auto" too, it applies only after a few milliseconds of work.
        shuffle : bool or "mistakes", default True
            How to take the rows: in order, in a new order each epoch, or one randomly chosen mistake at a time.
    """,
    "eta0": """
        eta0 : float, default 1
            The learning rate η.
    """,
    "n_iter_no_change": """
        n_iter_no_change : int, default 5
            How many epochs in a row without an improvement stop the training of a class.
    """,
    "shuffle_seed": """
        random_state : int, RandomState or None, default 0
            The seed of the order of the rows.
    """,
    "perceptron_record": """
        converged_ : bool
            Whether the last plane of every class has no mistake left.
        cycle_length_ : int
            If rows in order have led into a cycle, the number of updates that would repeat for ever, and otherwise 0.
            Of many classes, it is that of the first with a cycle.
        n_updates_ : int
            The number of updates, over all classes.
        n_iter_ : int
            The number of epochs in the last call of a fitting method.
        mistakes_ : array of shape (n_epochs,)
            The number of mistakes in each epoch.
        loss_curve_ : array of shape (n_epochs,)
            The loss −Σ y g(x) over the mistakes of each epoch.
    """,
}
