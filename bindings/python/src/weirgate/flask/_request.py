"""Limits one Flask request, and follows it to its end."""

import functools
import sys
from typing import Any, cast

from flask import Response, after_this_request, current_app, g, request
from werkzeug.exceptions import BadRequest

from weirgate._admission import Admission, report_sign_in
from weirgate._functions import Function
from weirgate._handlers import CURRENT_EXCHANGE
from weirgate._request_limiter import RequestLimiter
from weirgate._values import Attribute
from weirgate._wsgi_exchange import DECISION, Environ, Exchange, StartResponse


class FlaskLimiter(RequestLimiter):
    _bad_request = BadRequest

    def user(self, request: Environ) -> Attribute:
        user = _flask_login() and _flask_login().current_user
        return user.get_id() if user and user.is_authenticated else None

    def argument(self, _: Environ) -> Any:
        return request

    def call(self, function: Function, *arguments: object) -> Any:
        return super().call(current_app.ensure_sync(function), *arguments)

    def check(self) -> Response | None:
        """Returns the response to a refusal."""
        exchange = CURRENT_EXCHANGE.get()
        if not isinstance(exchange, Exchange):
            # A test has called the view itself, and no response will be started.
            exchange = Exchange(request.environ, cast(StartResponse, None))
        environ = exchange.environ
        admission = self.admit(environ, None, environ.get(DECISION))
        exchange.follow(admission)
        g.rate_limit = admission.decision
        if admission.needs_finish:
            if _flask_login():
                _flask_login().user_logged_in.connect(_hear_of_sign_in)
            after_this_request(functools.partial(_finish, exchange, admission))
        if (refusal := admission.refusal) is None:
            return None
        if refusal.response is None:
            return current_app.response_class(refusal.body, refusal.status, refusal.headers)
        response = current_app.make_response(refusal.response)
        response.headers.extend(refusal.missing_headers(list(response.headers.keys(lower=True))))
        return response


def _finish(exchange: Exchange, admission: Admission, response: Response) -> Response:
    """The exchange finishes a stream when it is closed."""
    admission.judge(response)
    status: int | None = response.status_code
    if response.is_streamed and response.status_code < 400:
        return response
    is_page = 300 <= response.status_code < 400 or (response.status_code == 200 and response.mimetype == "text/html")
    is_page = is_page and bool(_flask_login())
    if is_page and request.method == "POST":
        # Flask-Login has no signal for a wrong password, so without a sign-in the outcome is unknown.
        status = None
    admission.finish(
        status, is_page=is_page, request_bytes=exchange.request_bytes, response_bytes=response.content_length
    )
    return response


def _flask_login() -> Any:
    module = sys.modules.get("flask_login")
    return module if module and hasattr(current_app, "login_manager") else None


def _hear_of_sign_in(*_: object, **__: object) -> None:
    report_sign_in(True)
