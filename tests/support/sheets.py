"""Synthetic rating sheets, with stand-ins for videos that are never decoded."""

import csv
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import xlwt


def touch_videos(folder, *names):
    """Files under `folder`/videos, each with its own content."""
    for name in names:
        path = folder / "videos" / (name if "." in name else f"{name}.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name, encoding="utf-8")


def write_sheet(path, rows, *, delimiter=",", encoding="utf-8", merge=(), **worksheets):
    if path.suffix != ".xlsx":
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return path
    book = openpyxl.Workbook()
    sheets = [(book.active, rows), *((book.create_sheet(n), r) for n, r in worksheets.items())]
    for sheet, own in sheets:
        for row in own:
            sheet.append([None if cell == "" else cell for cell in row])
    for cells in merge:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def write_xls(path, rows, merge=()):
    """`merge` holds first and last row, then first and last column, from 0."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("Scores", cell_overwrite_ok=True)
    for cells in merge:
        sheet.merge(*cells)
    for top, row in enumerate(rows):
        for left, cell in enumerate(row):
            if cell != "":
                sheet.write(top, left, cell)
    book.save(path)
    return path


def ods_cell(value, attributes=""):
    kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
    text = f"<text:p>{escape(str(value))}</text:p>"
    return f'<table:table-cell office:value-type="{kind}" {attributes}>{text}</table:table-cell>'


def write_ods(path, *rows):
    """Rows of XML cells, with the blank columns and rows that LibreOffice writes after them."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    blank = '<table:table-cell table:number-columns-repeated="1020"/>'
    body = "".join(f"<table:table-row>{''.join(row)}{blank}</table:table-row>" for row in rows)
    body += f'<table:table-row table:number-rows-repeated="1048000">{blank}</table:table-row>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Scores">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def messages(result, notice=False):
    return [problem.message for problem in result.problems if problem.notice == notice]
