"""Where the companies are based that run a domain's DNS and its mail. `store/derived.py` fills the columns."""

import re
from pathlib import Path

from webcensus.facts.core.declaration import Base, Column, Declaration, Need, ValueType
from webcensus.facts.core.fact import Fact
from webcensus.rulefiles import Row, RuleFile, required


def _country(row: Row) -> tuple[str, str]:
    code = required(row, "country").upper()
    if not re.fullmatch("[A-Z]{2}", code):
        raise ValueError(f"country must be a code of two letters, such as DE, not {row['country']!r}")
    return required(row, "operator").lower(), "GB" if code == "UK" else code


COUNTRIES = RuleFile(Path(__file__).with_name("domain") / "operator_countries.tsv", _country)


def _fact(name: str, heading: str) -> Fact:
    column = Column(name, name, ValueType.TEXT, heading)
    declaration = Declaration(name, Need.DOMAIN, (column,), "1", among=Base.REGISTRATIONS, none="(none)")
    return Fact(declaration, None, [COUNTRIES])


dns_operator_country = _fact("dns_operator_country", "Country of the DNS operator")
mail_provider_country = _fact("mail_provider_country", "Country of the mail provider")
