"""Makes up a value that fits a schema, for examples whose answer does not matter."""

GIVES_UP = "needs_more_information"
TEXTS = {"date": "2030-01-02", "date-time": "2030-01-02T10:00:00", "time": "10:00:00"}


def invent(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return invent(schema["anyOf"][0])
    kind = schema.get("type")
    if kind == "object":
        fields = schema.get("properties", {})
        return {name: name != GIVES_UP and invent(inner) for name, inner in fields.items()}
    if kind == "array":
        items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", 1)
        return [invent(item) for item in items if "$ref" not in item]
    if kind in ("integer", "number"):
        return schema.get("minimum", 1)
    return {"boolean": True, "string": TEXTS.get(schema.get("format"), "sample")}.get(kind)
