"""`status.history`. `trimtab.plugins.history` reads and extends it."""

from pydantic import Field

from trimtab.apis import Schema


class Curve(Schema):
    name: str
    # One text takes far less memory and time to decode than a list of models would.
    points: str = Field(default="", description="Each is PLACE:VALUE, with spaces between them.")
    thinned: bool | None = Field(default=None, description="Points have been left out.")


class History(Schema):
    """A job's metrics over time."""

    version: int
    curves: list[Curve] = []
