"""A WSGI application that answers with its server's port, and notes each POST's body in a file."""

import os


def app(environ, start_response):
    if environ["PATH_INFO"] == "/hints":
        environ["wsgi.early_hints"]([("Link", "</a.css>; rel=preload")])
    if environ["REQUEST_METHOD"] == "POST":
        body = environ["wsgi.input"].read()
        with open(os.environ["POSTS"], "ab") as posts:
            posts.write(body + b"\n")
    start_response("200 OK", [("X-Peer-Port", environ["REMOTE_PORT"])])
    return [environ["SERVER_PORT"].encode()]
