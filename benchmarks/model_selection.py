"""Run splits, baselines and hyperparameter tuning. Each function returns checksums on which all should agree."""

from pyspark.sql import functions as F

import receval
from benchmarks.spark_session import read_table
from benchmarks.workloads import LOG_DAY_COUNT, LOG_START_MS, MILLISECONDS_PER_DAY

TEST_START_MS = LOG_START_MS + (LOG_DAY_COUNT - 7) * MILLISECONDS_PER_DAY
REPLAY_COLUMNS = {"query_column": "user_id", "item_column": "item_id", "timestamp_column": "ts"}
ALS_GRID = {"rank": [8, 16, 32, 64], "regParam": [0.01, 0.1]}
LIST_LENGTH = 10


def run_receval_split(data_directory, metrics, **rules):
    split = receval.split(read_table(data_directory, "events"), **rules)
    return _compute_split_checksums(split.train, split.test)


def split_with_filters(data_directory, metrics):
    return _compute_split_checksums(*_filter_train_and_test(read_table(data_directory, "events")))


def run_replay_time_split(data_directory, metrics):
    from replay.splitters import TimeSplitter

    splitter = TimeSplitter(TEST_START_MS, **REPLAY_COLUMNS)
    return _compute_split_checksums(*splitter.split(read_table(data_directory, "events")))


def run_replay_last_split(data_directory, metrics, n=1):
    from replay.splitters import LastNSplitter

    splitter = LastNSplitter(n, divide_column="user_id", **REPLAY_COLUMNS)
    return _compute_split_checksums(*splitter.split(read_table(data_directory, "events")))


def run_receval_baseline(data_directory, metrics, name, exclude_seen=False):
    events = read_table(data_directory, "events")
    users = read_table(data_directory, "users")
    return _compute_list_checksums(receval.baseline(name, events, users, LIST_LENGTH, exclude_seen=exclude_seen))


def run_replay_popular(data_directory, metrics, exclude_seen=False):
    from replay.data import Dataset, FeatureHint, FeatureInfo, FeatureSchema, FeatureType
    from replay.models import PopRec

    events = read_table(data_directory, "events")
    users = read_table(data_directory, "users")
    features = [
        FeatureInfo("user_id", FeatureType.CATEGORICAL, FeatureHint.QUERY_ID),
        FeatureInfo("item_id", FeatureType.CATEGORICAL, FeatureHint.ITEM_ID),
        FeatureInfo("rating", FeatureType.NUMERICAL, FeatureHint.RATING),
    ]
    ratings = events.withColumn("rating", F.lit(1.0))
    dataset = Dataset(FeatureSchema(features), ratings, check_consistency=False, categorical_encoded=True)
    model = PopRec()
    model.fit(dataset)
    checksums = _compute_list_checksums(model.predict(dataset, LIST_LENGTH, users, filter_seen_items=exclude_seen))
    events.sparkSession.catalog.clearCache()
    return checksums


def run_receval_tune(data_directory, metrics):
    # Reading the events starts the session, which the constructor of ALS needs.
    split = receval.split(read_table(data_directory, "events"), last="7d")
    receval.tune(_create_als(), ALS_GRID, split, metrics[0])
    return {}


def fit_and_recommend(data_directory, metrics):
    """Do the work that tuning cannot avoid: fit each combination of hyperparameters, and compute its lists."""
    train, test = _filter_train_and_test(read_table(data_directory, "events"))
    users = test.select("user_id").distinct()
    ratings = train.withColumn("rating", F.lit(1.0))
    for rank in ALS_GRID["rank"]:
        for regularization in ALS_GRID["regParam"]:
            als = _create_als().setParams(userCol="user_id", itemCol="item_id", rank=rank, regParam=regularization)
            lists = als.fit(ratings).recommendForUserSubset(users, LIST_LENGTH)
            lists.write.format("noop").mode("overwrite").save()
    return {}


def _filter_train_and_test(events):
    return events.where(f"ts < {TEST_START_MS}"), events.where(f"ts >= {TEST_START_MS}")


def _compute_split_checksums(train, test):
    """Return the row count and a checksum of each part. The checksum reads every column of every row."""
    checksums = {}
    for name, rows in (("train", train), ("test", test)):
        row_count, checksum = rows.selectExpr("count(*)", "sum((user_id + item_id + ts) % 1009)").first()
        checksums[f"{name} rows"] = row_count
        checksums[f"{name} checksum"] = checksum
    return checksums


def _compute_list_checksums(lists):
    return lists.selectExpr("count(*) as rows", "sum(item_id) as items").first().asDict()


def _create_als():
    from pyspark.ml.recommendation import ALS

    return ALS(implicitPrefs=True, maxIter=5, seed=0, numUserBlocks=2, numItemBlocks=2)
