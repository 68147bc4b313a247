"""A local Spark with all cores. It needs Java, and keeps times in nanoseconds as integers."""

import os
from typing import Any

from .server import CORES


def session() -> Any:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.memory": "12g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(CORES * 4),
        "spark.sql.legacy.parquet.nanosAsLong": "true",
    }
    return SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()
