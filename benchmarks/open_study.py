"""Time and memory of reading a study, against its size and a plain pandas read of its sheet.

python benchmarks/open_study.py [VIDEOS ...]     (synthetic; three raters a video)
"""

import csv
import random
import sys
import tempfile
from pathlib import Path

import openpyxl
from common import cpu_model, measure

OURS = "import sys, surg; assert not surg.open_study(sys.argv[1]).problems"
PLAIN = (
    "import sys, pandas; path = sys.argv[1];"
    "table = pandas.read_csv(path) if path.endswith('csv') "
    "else pandas.read_excel(path, engine='calamine');"
    "table.groupby('video').mean(numeric_only=True)"
)


def write_study(sheet: Path, videos: int) -> None:
    draw = random.Random(0)
    rows: list[list] = [["video", "trainee", "rater", *"abcdef", "comment"]]
    (sheet.parent / "videos").mkdir(parents=True)
    for number in range(videos):
        (sheet.parent / "videos" / f"clip{number}.mp4").touch()
        for rater in "ABC":
            scores = draw.choices(range(1, 6), k=6)
            rows.append([f"clip{number}", f"T{number // 5}", rater, *scores, f"Note, {number}"])
    if sheet.suffix == ".csv":
        with sheet.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        book = openpyxl.Workbook(write_only=True)
        page = book.create_sheet()
        for row in rows:
            page.append(row)
        book.save(sheet)


def main() -> None:
    print(cpu_model(), "\nWhole process, imports included; the best of three runs.\n")
    print("| Videos | Sheet | open_study, s | MB | pandas, the sheet alone, s | MB |")
    print("|---|---|---|---|---|---|")
    for videos in map(int, sys.argv[1:] or [200, 2000, 20000]):
        for suffix in ("csv", "xlsx"):
            with tempfile.TemporaryDirectory() as folder:
                write_study(sheet := Path(folder) / "study" / f"ratings.{suffix}", videos)
                cells = [
                    "{:.2f} | {:.0f}".format(
                        *min(measure(sys.executable, "-c", code, path) for _ in range(3))
                    )
                    for code, path in [(OURS, sheet.parent), (PLAIN, sheet)]
                ]
            print(f"| {videos:,} | {suffix} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
