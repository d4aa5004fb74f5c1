"""What a server says of its model: the metadata, and the OpenAPI schema."""

import math

from fitsmith.data import Schema
from fitsmith.data.columns import Column
from fitsmith.serving import bodies
from fitsmith.serving.fields import NUMBER, Json, as_list, list_of
from fitsmith.serving.service import Service
from fitsmith.version import __version__

_TEXT = {"type": "string"}
_CELLS: dict[str, Json] = {
    "number": {"type": ["number", "null"]},
    "boolean": {"type": ["boolean", "null"]},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "vector": {"type": ["array", "null"], "items": NUMBER},
    "image": {"type": ["string", "null"], "contentEncoding": "base64"},
}
"""By kind of column. The others are strings."""
_REFUSALS = {
    "400": "The body is not valid JSON.",
    "413": "The body is over the size limit.",
    "415": "The body is of another type.",
    "422": "The model cannot read the data. The message names the column or the image.",
}


def metadata(service: Service) -> Json:
    estimator, score = service.estimator, service.estimator.validation_score_
    target, classes = estimator.target_, estimator.target_.classes
    return {
        "fitsmith": __version__,
        "estimator": type(estimator).__name__,
        "task": estimator.target_.task.kind,
        "target": target.names if target.task.has_several_targets else target.name,
        "classes": None if classes is None else as_list(classes),
        "columns": service.schema and _columns(service.schema),
        "metric": estimator.metric_,
        "validation_score": score if math.isfinite(score) else None,
        "max_body_bytes": service.max_body_bytes,
    }


def _columns(schema: Schema) -> list[Json]:
    required = set(_required(schema))
    return [
        {"name": c.name, "kind": c.kind, "required": c.name in required} for c in schema.columns
    ]


def _required(schema: Schema) -> list[str]:
    optional = set(schema.optional)
    return [name for name in schema.used_names if name not in optional]


def openapi(service: Service) -> Json:
    estimator = service.estimator
    answer = {
        field.name: list_of(field.items(estimator)) | {"description": field.description}
        for field in service.fields
    }
    answer["warnings"] = list_of(_TEXT) | {"description": "What was unusual about the data."}
    always = [field.name for field in service.fields if not field.option]
    schemas = {
        "Predictions": _object(answer, [*always, "warnings"]),
        "Error": _object({"detail": _TEXT}, ["detail"]),
    }
    if service.schema:
        schemas["Record"] = _record(service.schema)
    content = _table_bodies() if service.schema else _image_bodies()
    predict = {
        "operationId": "predict",
        "summary": "Predict for some rows." if service.schema else "Predict for some images.",
        "parameters": [
            {"name": o.name, "in": "query", "description": o.description, "schema": o.schema}
            for o in service.options.values()
        ],
        "requestBody": {
            "required": True,
            "description": f"At most {service.max_body_bytes:,} bytes.",
            "content": {kind: {"schema": schema} for kind, schema in content.items()},
        },
        "responses": {"200": _response("The predictions.", _named("Predictions"))}
        | {code: _response(meaning, _named("Error")) for code, meaning in _REFUSALS.items()},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"{estimator.target_.name or 'A'} model", "version": __version__},
        "paths": {
            "/predict": {"post": predict},
            "/health": _page("health", "The model is loaded, and the server is answering."),
            "/metadata": _page("metadata", "The model's task, columns, classes and score."),
        },
        "components": {"schemas": schemas},
    }


def _record(schema: Schema) -> Json:
    if not schema.columns:
        return list_of(NUMBER) | {"minItems": schema.n_columns, "maxItems": schema.n_columns}
    used = set(schema.used_names)
    return _object({c.name: _cell(c) for c in schema.columns if c.name in used}, _required(schema))


def _cell(column: Column) -> Json:
    meaning = "date, such as 2024-12-31" if column.kind == "date" else column.expected
    return _CELLS.get(column.kind, {"type": ["string", "null"]}) | {"description": meaning}


def _table_bodies() -> dict[str, Json]:
    records = list_of(_named("Record")) | {"minItems": 1}
    shapes = [records, _named("Record"), _object({"records": records}, ["records"])]
    return {bodies.JSON: {"anyOf": shapes}, bodies.CSV: _TEXT}


def _image_bodies() -> dict[str, Json]:
    file = _TEXT | {"format": "binary"}
    form = _object({"images": list_of(file)}, ["images"])
    listed = _object({"images": list_of(_TEXT | {"contentEncoding": "base64"})}, ["images"])
    return {"image/*": file, bodies.BYTES: file, bodies.FORM: form, bodies.JSON: listed}


def _page(name: str, meaning: str) -> Json:
    responses = {"200": _response(meaning, {"type": "object"})}
    return {"get": {"operationId": name, "responses": responses}}


def _response(meaning: str, schema: Json) -> Json:
    return {"description": meaning, "content": {bodies.JSON: {"schema": schema}}}


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
