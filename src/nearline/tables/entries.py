"""The entries of `TableModel`'s docstrings. `runtime.docstrings` fills them in."""

ENTRIES = {
    "model_parameters": """
        target : str
            The column to predict. Names match whatever their case and padding.
        model : str, default="auto"
            The model to fit: "additive", "knn" or "blend" for either task, "fisher", "perceptron" or "logistic" for
            classification, and "linear", "polynomial", "gaussian" or "descent" for regression. "auto" compares all that
            suit the task, except "descent".
        terms : str, optional
            The terms of a linear model, such as "dose * supp + log(age) + poly(x, 2)". They also name its columns.
        errors : {"plain", "hc3"}, optional
            The standard errors of a least-squares fit. "hc3" is robust to unequal variances. With a `group` they are
            clustered by it, unless they are to be "plain", which is the default without one.
        basis : {"polynomial", "gaussian"}, optional
            Gives Fisher's discriminant and the perceptron a curved boundary.
        settings : dict, optional
            Fixes what would be chosen: `n_neighbors`, `weights`, `metric`, `shrinkage`, `degree`, `n_centers`, `width`,
            `alpha`, `max_iter` or `learning_rate`. Each goes to the models that have it. The metric "learned" finds how
            much each column should count.
        task : {"classification", "regression"}, optional
            By default it is inferred from the model, or else from the target.
        scoring : str, optional
            For classification "accuracy" (the default), "balanced_accuracy", "f1_macro" or "neg_log_loss", and for two
            classes "roc_auc" or "average_precision". For regression "r2" (the default), "neg_mean_absolute_error" or
            "neg_root_mean_squared_error". It also ranks the models, except that without it classifiers are ranked by
            the error of their probabilities.
        positive : str or number, optional
            Of two classes, the one that is sought. By default it is the one that means yes, or else the rarer.
        threshold : float, optional
            Predict the positive class wherever its probability is at least this. By default the likelier is predicted.
        group : str, optional
            Rows with one value in this column stay in one fold.
        time : str, optional
            A column of dates or numbers. Each fold is then predicted only from earlier rows.
        row_weights : str, optional
            A column that says how much each row counts, in the fit and in the scores. Only the ratios matter.
        features : list of str, optional
            Use exactly these columns. By default all are used but IDs, free text and constants.
        drop : list of str, default=()
            Leave these columns out.
        categorical : list of str, default=()
            Read these columns as text although they hold numbers.
        na : list of str, default=()
            Further spellings of a missing value, in the training table and in every later one. "Fare=0" is one for
            the column Fare alone.
        seed : int, default=0
            Shuffles the folds.
    """,
    "model_attributes": """
        task_ : {"classification", "regression"}
            The task that was given or inferred.
        target_ : str
            The name of the target, as the table spells it.
        classes_ : ndarray of shape (n_classes,), or None
            The labels, or None for regression.
        features_ : list of str
            The columns used.
        left_out_ : dict of str to str
            The other columns, each with the reason.
        n_rows_ : int
            The number of rows used.
        n_folds_ : int
            The number of folds: 5, unless there are fewer groups or times.
        group_, time_ : str or None
            The columns by which the folds were made, as the table spells them.
        row_weights_ : str or None
            The column of the weights, likewise.
        scoring_ : str
            The measure of all the scores. Higher is better.
        ranked_by_ : str
            The measure that ranked the models: the scoring, or "brier", the mean squared error of the probabilities.
        models_ : list of dict
            The `name`, `score`, `stderr`, `brier` and `seconds` of each model that was compared, the winner first. One
            that was `dropped` for being clearly behind was scored on only `n_rows` of the rows.
        skipped_ : dict of str to str
            The models that were left out, each with the reason.
        best_ : str
            The name of the model that predicts: the simplest within a standard error of the best.
        settings_ : dict
            The settings of the best model, fixed or chosen.
        score_ : float
            The best model's score on the rows held out.
        stderr_ : float
            The standard error of that score.
        baseline_ : float
            The score of always guessing the commonest class, the mean or the median, or the classes' shares.
        scores_ : dict of str to float
            The best model's score by each of the task's scorings.
        decision_ : dict or None
            For two classes: the `positive` label, the `threshold`, how many `positives` were held out, how many of
            them were `found`, the `false_alarms`, the `precision` and the `recall`. `trade_offs` has the same for a
            few other thresholds.
        importances_ : dict of str to float
            For each column, the largest first: how much the squared error on held-out rows rises when its values are
            shuffled, as a share of that of guessing.
        coefficients_ : list of dict
            For a linear or polynomial model without a penalty, each `term`'s `coef`, `stderr`, `t`, `p`, and the
            `lower` and `upper` limits of its 95% interval, in the table's own units. For any other it is empty.
        anova_ : list of dict
            For the same models, each `term`'s test of type II: its `df`, `f` and `p`.
        inference_ : dict or None
            What goes with those: the kind of `errors`, the `level`, `df_resid`, `residual_std`, `r2`, `adjusted_r2`,
            `f`, `f_p`, `aic` and `bic` of the fit to all rows, and `notes`.
        notes_ : list of str
            How the table was read, where there was a choice.
        warnings_ : list of str
            The reasons to doubt the model or its score. `fit` also gives each as a `NearlineWarning`.
        estimator_ : estimator
            The fitted estimator, which sees scaled, encoded columns and numbered classes, and is not calibrated. For
            coefficients in the table's own units, see `summary()["equations"]`.
    """,
    "table": """
        table : str, path, list of paths, dict of columns, or data frame
            A text, Parquet or Excel file, a folder, a glob or a list of them, "-" for standard input, "example:NAME",
            or a pandas, Polars, Arrow or Dask table.
    """,
    "outputs": """
        interval : float, optional
            For regression, add the columns `lower` and `upper`, which are to cover this share of rows, such as 0.95.
        reject : float, optional
            Give no prediction for a row whose confidence is below that of the least sure share `reject` of the rows
            held out in training.
        keep : list of str, default=()
            Copy these columns of the table to the result.
        explain : bool, default=False
            Add the `neighbors` and their `distances`, or the `base` and each column's contribution, and then the
            `reasons` in words. The blend adds its `correction`, and the `neighbors` and `neighbor_weights` behind it.
    """,
    "reading": """
        memory : int or str, optional
            The memory for data, in bytes or as text such as "500MB". A larger table is read a block at a time.
        cluster : str or distributed.Client, optional
            Work on Dask: "local", the address of a scheduler, or a client.
        sep : str, optional
            The separator of a text file, such as ";", "tab" or "space". By default the file shows it.
        decimal : {".", ","}, optional
            The decimal mark. By default the numbers show it.
        encoding : str, default="utf-8"
            The encoding of a text file.
        sheet : str or int, optional
            The name or number of a workbook's sheet.
        header : bool, optional
            Whether the file has a line of names. Without one, the columns are named "1", "2" and so on.
        dates : {"dmy", "mdy", "ymd"}, optional
            The order in dates such as 03/10/04. By default the dates show it.
        skip_bad_rows : bool, default=False
            Pass over a row with a bad cell, which is otherwise an error.
    """,
    "reading_again": """
        na : list of str, optional
            Further spellings of a missing value, beside those that the model was made with.
        $reading
    """,
}
