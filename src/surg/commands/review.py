"""`surg review`: the local page."""

import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from surg.commands.check import check_study
from surg.progress import log
from surg.review.server import Server


def review_study(folder: str | Path = ".", *, port: int = 8730, browser: bool = True) -> None:
    """Print the page's address, and serve it on this computer until Ctrl-C. Port 0 is any."""
    server = Server(folder, port, lambda root: check_study(root).problems)
    print(server.address, flush=True)
    log.info("Whoever has that address on this computer can see the study. Ctrl-C stops the page.")
    if browser:  # a browser in the terminal would hold this thread
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve()
