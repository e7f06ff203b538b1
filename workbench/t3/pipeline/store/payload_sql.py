"""SQL that looks inside a row's `payload_json`, which in someone's own file may be broken."""


def field(path: str, function: str = "json_extract") -> str:
    """NULL if the payload is broken."""
    return f"CASE WHEN json_valid(payload_json) THEN {function}(payload_json, '$.{path}') END"
