"""`surg review` served from a thread, and a plain client for it."""

import json
import re
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from surg.commands.check import check_study
from surg.review.opened import code_of
from surg.review.server import Server


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict

    @property
    def text(self):
        return self.body.decode()

    @property
    def error(self):
        return json.loads(self.body).get("error")


class Client:
    def __init__(self, server, rater="JB", hide=0):
        self.server, self.address = server, urlsplit(server.address)
        self.cookie = f"rater={quote(rater)}; hide={hide}"
        self.rater = rater

    def ask(self, page="", data=None, **headers):
        """A page that begins with a slash goes without the key."""
        connection = HTTPConnection(self.address.netloc)
        path = page if page.startswith("/") else self.address.path + page
        method, body = ("GET", None) if data is None else ("POST", json.dumps(data))
        connection.request(method, path, body, {"Cookie": self.cookie, **headers})
        response = connection.getresponse()
        reply = Reply(response.status, response.read(), dict(response.headers))
        connection.close()
        return reply

    def page(self, page="", name=None):
        """Once the server has caught up with the files."""
        self.server.desk.the_class(60)
        return self.ask(f"{page}?id={code_of(name)}" if name else page).text

    def form(self, video):
        hidden = re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', self.page("rate", video))
        return dict(hidden) | {"rater": self.rater}

    def rate(self, video, *scores, **fields):
        return self.ask("rate", self.form(video) | {"score": scores} | fields)


@contextmanager
def served(folder):
    server = Server(folder, 0, lambda root: check_study(root).problems)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()
