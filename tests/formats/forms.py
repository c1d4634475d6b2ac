"""One table, written in each form that people and programs save it in."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

ZONE = "Europe/Berlin"


def rows_of(table):
    return [list(table), *zip(*table.values(), strict=True)]


def text(table, separator=",", end="\n", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=end, **dialect).writerows(rows_of(table))
    return out.getvalue()


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(table), out, **options)
    return out.getvalue()


def arrow(table, writer=pa.ipc.new_stream, compression=None):
    table, out = pa.table(table), io.BytesIO()
    with writer(out, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(table, max_chunksize=max(len(table) // 2, 1))
    return out.getvalue()


def texts_as(table, convert):
    return {name: convert(cells) if isinstance(cells[0], str) else cells for name, cells in table.items()}


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def local(t):
    return datetime.fromtimestamp(t, ZoneInfo(ZONE))


def with_times(table, spell):
    return {name: [spell(t) for t in cells] if name == "t" else cells for name, cells in table.items()}


def spelled(spelling):
    return lambda table: text(with_times(table, lambda t: local(t).strftime(spelling)))


def commas(table):
    return {
        k: [str(v).replace(".", ",") if isinstance(v, float) else v for v in cells]
        for k, cells in table.items()
    }


def with_remarks(table):
    return {"Bemerkung": ["Tür öffnet, später"] * len(next(iter(table.values()))), **table}


def date_beside_time(table):
    if "t" not in table:
        return text(table)
    parts = {"Time": "%H:%M:%S", "Date": "%d.%m.%Y"}
    times = {name: [local(t).strftime(spelling) for t in table["t"]] for name, spelling in parts.items()}
    return text(times | {name: cells for name, cells in table.items() if name != "t"}, ";")


def aligned(table):
    return "".join("".join(f"{cell!s:>26}" for cell in row) + " \n" for row in rows_of(table))


def naive(table):
    return with_times(table, lambda t: local(t).replace(tzinfo=None))


_FORMS = {
    "csv": text,
    "json columns": json.dumps,
    "json rows": lambda t: json.dumps([dict(zip(t, row, strict=True)) for row in rows_of(t)[1:]], indent=1),
    "json with iso times": lambda t: json.dumps(with_times(t, lambda s: local(s).isoformat())),
    "json in utf-16": lambda t: json.dumps(t).encode("utf-16"),
    "json in gzip": lambda t: gzip.compress(json.dumps(t).encode()),
    "semicolons": lambda t: text(t, ";"),
    "tabs": lambda t: text(t, "\t"),
    "bars": lambda t: text(t, "|"),
    "spaces": lambda t: text(t, " "),
    "aligned": aligned,
    "space after comma": lambda t: text(t).replace(",", ", "),
    "all quoted": lambda t: text(t, quoting=csv.QUOTE_ALL),
    "space before quotes": lambda t: text(t, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "decimal commas": lambda t: text(commas(t), ";"),
    "decimal commas and tabs": lambda t: text(commas(t), "\t"),
    "decimal commas in quotes": lambda t: text(commas(t)),
    "byte order mark": lambda t: text(t).encode("utf-8-sig"),
    "utf-16": lambda t: text(with_remarks(t), "\t", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda t: ("\ufeff" + text(t)).encode("utf-16-be"),
    "utf-16 with no mark": lambda t: text(t).encode("utf-16-le"),
    "windows-1252": lambda t: text(with_remarks(t), ";").encode("cp1252"),
    "crlf": lambda t: text(t, end="\r\n"),
    "cr": lambda t: text(t, end="\r"),
    "doubled cr": lambda t: text(t, end="\r\r\n"),
    "no last newline": lambda t: text(t).rstrip(),
    "title": lambda t: "Time series, hall 3\n\n" + text(t),
    "title in brackets": lambda t: "[Export]\n" + text(t),
    "separator hint": lambda t: "sep=;\n" + text(t, ";"),
    "comments": lambda t: (
        f"# {','.join(t)}\n" + text(t).replace("\n", "\n# so, and, so, on" + ", on" * 30 + "\n", 2)
    ),
    "header in a comment": lambda t: "# " + text(t, " "),
    "header again": lambda t: text(t) + ",".join(t) + "\n",
    "blank rows": lambda t: text(t).replace("\n", "\n\n  \n", 3) + "," * (len(t) - 1) + "\n",
    "trailing separator": lambda t: text(t, end=",\n"),
    "trailing separator below the header": lambda t: text(t, end=",\n").replace(",\n", "\n", 1),
    "trailing separator in the header": lambda t: text(t).replace("\n", ",\n", 1),
    "upper case": lambda t: text({f" {name.upper()} ": cells for name, cells in t.items()}),
    "reversed columns": lambda t: text(dict(reversed(t.items()))),
    "extra column": lambda t: text(with_remarks(t)),
    "gzip": lambda t: gzip.compress(text(t).encode()),
    "milliseconds": lambda t: text(with_times(t, lambda s: s * 10**3)),
    "microseconds": lambda t: text(with_times(t, lambda s: s * 10**6)),
    "nanoseconds": lambda t: text(with_times(t, lambda s: s * 10**9)),
    "iso with offsets": spelled("%Y-%m-%dT%H:%M:%S%z"),
    "iso local": spelled("%Y-%m-%d %H:%M:%S"),
    "dotted": spelled("%d.%m.%Y %H:%M:%S"),
    "day first": spelled("%d/%m/%Y %H:%M:%S"),
    "month first": spelled("%m/%d/%Y %I:%M:%S %p"),
    "month names": spelled("%A, %B %d, %Y %I:%M:%S %p"),
    "date beside time": date_beside_time,
    "parquet": parquet,
    "parquet timestamps": lambda t: parquet(with_times(t, lambda s: datetime.fromtimestamp(s, UTC))),
    "parquet local timestamps": lambda t: parquet(naive(t)),
    "parquet text": lambda t: parquet({name: list(map(str, cells)) for name, cells in t.items()}),
    "arrow stream": arrow,
    "arrow file": lambda t: arrow(
        texts_as(t, lambda c: pa.array(c).dictionary_encode()), pa.ipc.new_file, "lz4"
    ),
    "arrow views": lambda t: arrow(texts_as(t, lambda c: pa.array(c, pa.string_view())), compression="zstd"),
    "xlsx": lambda t: workbook(rows_of(t)),
    "xlsx date cells": lambda t: workbook([["Notes"]], [["Hall 3"], [], *rows_of(naive(t)), []]),
    "xlsx text cells": lambda t: workbook(rows_of(commas(t))),
}
FORMS = list(_FORMS)


def write(form, table):
    """A table is lists by header. Times are whole seconds under `t`, one of them after a 12th of a month."""
    data = _FORMS[form](table)
    return data.encode() if isinstance(data, str) else data
