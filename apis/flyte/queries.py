"""The specs of `presto` and `hive`."""

from collections.abc import Iterator

from pydantic import Field

from trimtab.apis.flyte.message import Message, Text, UInt32


class PrestoQuery(Message):
    routing_group: str = ""
    catalog: str = ""
    schema_name: str = Field(default="", alias="schema")
    statement: str = ""

    def problems(self) -> Iterator[str]:
        if not self.statement.strip():
            yield "statement: Field required"
        headers = {
            "routingGroup": self.routing_group,
            "catalog": self.catalog,
            "schema": self.schema_name,
        }
        for field, value in headers.items():
            if not (value.isascii() and value.isprintable() and value == value.strip()):
                yield f"{field}: goes into an HTTP header, and so must be printable ASCII"


class HiveQuery(Message):
    query: str = ""
    timeout_sec: UInt32 = 0
    retry_count: UInt32 = 0

    def problems(self) -> Iterator[str]:
        if not self.query.strip():
            yield "query: Field required"


class HiveQueryCollection(Message):
    queries: list[HiveQuery] = []


class HiveTask(Message):
    cluster_label: str = ""
    tags: list[Text] = []
    query: HiveQuery | None = None
    query_collection: HiveQueryCollection | None = None

    def problems(self) -> Iterator[str]:
        if not (self.query or (self.query_collection and self.query_collection.queries)):
            yield "query: it or queryCollection is required"
