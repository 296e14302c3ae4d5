"""Prints the schema of an invoice, as pydantic writes it."""

import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field


class Card(BaseModel):
    kind: Literal["card"]
    last4: Annotated[str, Field(pattern=r"^\d{4}$")]


class Cash(BaseModel):
    kind: Literal["cash"]


class Line(BaseModel):
    price: Annotated[float, Field(gt=0, multiple_of=0.01)]
    parts: list["Line"] = []


class Invoice(BaseModel):
    model_config = ConfigDict(extra="forbid", regex_engine="python-re")

    id: UUID
    due: date
    code: Annotated[str, Field(pattern=r"^(?!TEST)(?=.*\d)[A-Z\d]+$")]
    total: Annotated[Decimal, Field(max_digits=6, decimal_places=2)]
    email: Annotated[str, Field(json_schema_extra={"format": "email"})] | None
    payment: Annotated[Card | Cash, Field(discriminator="kind")]
    place: tuple[str, int]
    lines: Annotated[list[Line], Field(min_length=1)]


print(json.dumps(Invoice.model_json_schema()))
