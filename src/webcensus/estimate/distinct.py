"""The distinct fingerprints on each address, and the one name that stands for each."""


def bearers_sql(source: str, column: str) -> str:
    """One row for each distinct fingerprint on an address: its bearer `host`, and the `families` it is in.

    `source` has `host`, `ip`, `family`, `priority` and the fingerprint `column`, which is null where a name
    shows none. The bearer comes from the family drawn first, which makes it a fair draw among the families
    that share the fingerprint, and keeps it the bearer when the sample grows. A name without an address is
    taken to have one to itself.
    """
    return f"""
        SELECT arg_min(host, (priority, length(host), host)) AS host, count(DISTINCT family) AS families
        FROM {source}
        WHERE {column} IS NOT NULL
        GROUP BY ip, CASE WHEN ip IS NULL THEN host END, {column}
    """
