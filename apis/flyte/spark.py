"""The spec of `spark` and `databricks`."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from trimtab.apis.flyte.core import K8sPod
from trimtab.apis.flyte.message import Message, Struct, Text, or_number

ApplicationType = Literal["PYTHON", "JAVA", "SCALA", "R"]


class SparkTask(Message):
    application_type: Annotated[ApplicationType, or_number(ApplicationType)] = "PYTHON"
    main_application_file: str = ""
    main_class: str = ""
    spark_conf: dict[str, Text] = {}
    hadoop_conf: dict[str, Text] = {}
    executor_path: str = ""
    databricks_conf: Struct | None = None
    databricks_token: str = Field(default="", repr=False)
    databricks_instance: str = ""
    driver_pod: K8sPod | None = None
    executor_pod: K8sPod | None = None
    secrets: dict[str, str] = {}
    """The IDL lacks this field, but Flyte's SDK names a secret in it, under `databricks_token`."""

    def problems(self) -> Iterator[str]:
        if not (self.main_application_file or self.main_class or self.databricks_conf):
            yield "mainApplicationFile: it or mainClass is required"
        if self.main_application_file.startswith("-"):
            yield "mainApplicationFile: must not start with a hyphen"
        for field, conf in (("sparkConf", self.spark_conf), ("hadoopConf", self.hadoop_conf)):
            for key in conf:
                if not re.fullmatch(r"[^\s=]+", key):
                    yield f"{field}: {key!r} is no name of a setting"
