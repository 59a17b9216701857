"""Parquet and Iceberg outputs on a MinIO server, with Spark 3.5, for which the jars are available."""

import json

import pytest

from tests.support.processes import ROOT, find_free_port, run_checked, run_in_background, wait_until

ACCESS_KEY = "receval"
SECRET_KEY = "correct-horse-41"
ENVIRONMENTS = ROOT / ".envs"
JAR_PATTERNS = ("hadoop-aws-*.jar", "aws-java-sdk-bundle-*.jar", "iceberg-spark-runtime-3.5_2.12-*.jar")
SCENARIO = [ENVIRONMENTS / "oldest" / "bin" / "python", "-m", "tests.system.platforms.store_scenario"]


@pytest.fixture
def bucket_directory(tmp_path):
    """MinIO keeps each object as a directory, under the object's key."""
    return tmp_path / "minio" / "bucket"


@pytest.fixture
def endpoint(tmp_path, bucket_directory):
    address = f"127.0.0.1:{find_free_port()}"
    log = tmp_path / "minio.log"
    command = [ENVIRONMENTS / "minio" / "bin" / "minio", "server", bucket_directory.parent, "--address", address]
    variables = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
    variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with run_in_background(*command, "--certs-dir", tmp_path / "certs", log=log, **variables) as server:
        wait_until(lambda: "API: " in log.read_text(), server)
        bucket_directory.mkdir()
        yield f"http://{address}"


def get_spark_settings(endpoint, warehouse_directory):
    jars = [str(next((ENVIRONMENTS / "jars").rglob(pattern))) for pattern in JAR_PATTERNS]
    return {
        "spark.driver.extraClassPath": ":".join(jars),
        # With these two, the AWS SDK contacts nothing but `endpoint`.
        "spark.driver.extraJavaOptions": "-Dcom.amazonaws.sdk.disableEc2Metadata=true",
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "spark.hadoop.fs.s3a.endpoint": endpoint,
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.access.key": ACCESS_KEY,
        "spark.hadoop.fs.s3a.secret.key": SECRET_KEY,
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": "s3a://bucket/lake",
        "spark.sql.warehouse.dir": str(warehouse_directory),
        "spark.sql.shuffle.partitions": "2",
    }


@pytest.mark.parametrize(
    ("output", "crash_pattern"),
    [
        pytest.param("'s3a://bucket/out'", "out/per_user/run_id=*/**/part-*", id="parquet"),
        pytest.param(
            "{tables = 'lake.shop.eval', views = false}", "lake/shop/eval_items/data/run_id=*/*", id="iceberg"
        ),
    ],
)
def test_store_hides_and_prunes_a_killed_run(tmp_path, endpoint, bucket_directory, output, crash_pattern):
    def get_run_ids(pattern):
        parts = (part for path in bucket_directory.glob(pattern) for part in path.parts)
        return {part.removeprefix("run_id=") for part in parts if part.startswith("run_id=")}

    def is_writing_second_run():
        return len(get_run_ids(crash_pattern)) == 2

    config = tmp_path / "job.toml"
    spark_settings = get_spark_settings(endpoint, tmp_path / "warehouse")
    lines = [f"{json.dumps(key)} = {json.dumps(value)}" for key, value in spark_settings.items()]
    config.write_text("\n".join([f"output = {output}", "[spark]", *lines]))

    spark_home = next(ENVIRONMENTS.glob("oldest/lib/*/site-packages/pyspark"))
    variables = {"SPARK_HOME": str(spark_home), "PYSPARK_PYTHON": str(SCENARIO[0])}

    with run_in_background(*SCENARIO, "crash", config, log=tmp_path / "crash.log", **variables) as process:
        wait_until(is_writing_second_run, process, timeout=600, interval=0.05)
    kept_id = run_checked(*SCENARIO, "recover", config, **variables).split()[-1]

    # Iceberg keeps deleted files until its snapshots expire.
    if "s3a" in output:
        assert get_run_ids("out/per_user/**/part-*") == get_run_ids("out/items/**/part-*") == {kept_id}
