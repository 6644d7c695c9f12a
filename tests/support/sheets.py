"""Synthetic rating sheets, with stand-ins for videos that are never decoded."""

import csv

import openpyxl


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


def messages(result, notice=False):
    return [problem.message for problem in result.problems if problem.notice == notice]
