"""The papers' tables, as grids of cells with the papers' figures."""

from . import bert4tc, docbert

TABLES = bert4tc.TABLES | docbert.TABLES
