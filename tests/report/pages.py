"""A report as its reader's browser would parse it."""

import base64
import csv
import io

from selectolax.lexbor import LexborHTMLParser

from webcensus.names.clean import clean_suffix
from webcensus.present.report.data import read_report_data
from webcensus.present.report.options import ReportOptions
from webcensus.present.report.publish import render_report
from webcensus.store.folder import Folder


class Report:
    def __init__(self, html):
        self.html, self.tree = html, LexborHTMLParser(html)
        self.files = {
            link.attributes["download"]: base64.b64decode(link.attributes["href"].partition(",")[2]).decode()
            for link in self.tree.css("a[download]")
        }

    @classmethod
    def of(cls, *surveys, **options):
        folders = sorted((Folder.open(each.path) for each in surveys), key=lambda it: it.manifest.date)
        chosen = ReportOptions(smallest_group=options.pop("smallest_group", 1))
        domain = options.pop("domain", None)
        evidence = read_report_data(folders, domain and clean_suffix(domain), options=chosen, **options)
        return cls(render_report(evidence, chosen)[0])

    def texts(self, selector):
        return [" ".join(node.text().split()) for node in self.tree.css(selector)]

    def rows(self, table):
        return list(csv.DictReader(io.StringIO(self.files[f"{table}.csv"])))

    @property
    def everything(self):
        return "\n".join([self.html, *self.files.values()])
