import io

import pytest
from flask import Blueprint, Flask, abort, g, redirect, request, send_file
from flask.views import MethodView
from flask_login import LoginManager, UserMixin, login_user
from werkzeug.middleware.proxy_fix import ProxyFix

from weirgate import OptionError, wsgi
from weirgate.flask import RateLimiter


class User(UserMixin):
    def __init__(self, id):
        self.id = id


@pytest.fixture
def app():
    app = Flask("shop")
    app.secret_key = "test"
    return app


def ok():
    if "abort" in request.args:
        abort(int(request.args["abort"]))
    if "throw" in request.args:
        raise KeyError
    return {"remaining": g.rate_limit.remaining}


def statuses(app, paths, **kwargs):
    return [app.test_client().open(path, **kwargs).status_code for path in paths.split()]


def with_sign_in(app, decorate=lambda view: view):
    LoginManager(app).user_loader(User)

    @app.route("/login", methods=["GET", "POST"])
    @decorate
    def login():
        if request.form.get("password") != "secret":
            return redirect("/login") if "redirect" in request.args else "<form>"
        login_user(User(request.form["name"]))
        return redirect("/")


def test_each_view_has_its_own_count_and_no_other_is_limited(app):
    limiter = RateLimiter(app)
    hourly = limiter.limit("1/hour")
    for path, view in {"a": hourly(ok), "b": hourly(lambda: ""), "c": hourly(lambda: ""), "free": lambda: ""}.items():
        app.add_url_rule(f"/{path}", path, view)
    assert statuses(app, "/a /b /c /a /b") == [200, 200, 200, 429, 429]
    assert "RateLimit" not in app.test_client().get("/free").headers


@pytest.mark.parametrize(("path", "status"), [("/", 200), ("/?abort=404", 404), ("/?throw", 500)])
def test_every_response_has_the_headers_of_all_its_limits_once(app, path, status):
    app.get("/")(RateLimiter(app, "5/hour", name="b").limit("9/hour", name="c")(ok))
    app.wsgi_app = wsgi.RateLimitMiddleware(app.wsgi_app, "2/hour", name="a")
    response = app.test_client().get(path)
    assert response.status_code == status
    assert response.headers.getlist("RateLimit-Policy") == ['"a";q=2;w=3600, "b";q=5;w=3600, "c";q=9;w=3600']


def test_a_factory_may_configure_the_limiter_after_its_views_are_decorated(app):
    limiter, pages = RateLimiter(), Blueprint("pages", __name__)
    pages.get("/")(limiter.limit("1/hour")(ok))
    app.config["WEIRGATE"] = {"SKIP": lambda request: "pass" in request.args}
    app.register_blueprint(pages)
    limiter.init_app(app)
    assert statuses(app, "/ /?pass /") == [200, 200, 429]


def test_a_limit_with_no_application_admits_nothing(app):
    app.get("/")(RateLimiter().limit("1/hour")(ok))
    app.testing = True
    with pytest.raises(OptionError, match="init_app"):
        app.test_client().get("/")


def test_a_blueprints_views_count_together_unless_exempt(app):
    limiter, pages = RateLimiter(app, "3/hour"), Blueprint("pages", __name__)
    limiter.limit("1/hour")(pages)
    for path, view in {"a": ok, "b": ok, "health": limiter.exempt(lambda: ok())}.items():
        pages.add_url_rule(f"/{path}", path, view)
    app.register_blueprint(pages)
    assert statuses(app, "/a /b /absent /absent /health /static/a.css") == [200, 429, 404, 429, 200, 404]


def test_classes_methods_and_async_views(app):
    limiter = RateLimiter(app)

    async def skip(request):
        return "pass" in request.args

    class Page(MethodView):
        decorators = (limiter.limit("3/hour", skip=skip),)

        async def get(self):
            return ""

        @limiter.limit("1/hour")
        async def post(self):
            return ""

    app.add_url_rule("/", view_func=Page.as_view("page"))
    assert statuses(app, "/ /", method="POST") + statuses(app, "/ /?pass /") == [200, 429, 200, 200, 429]


def test_the_key_is_flask_logins_user(app):
    with_sign_in(app)
    app.get("/")(RateLimiter(app).limit("1/hour")(ok))
    clients = [app.test_client() for _ in range(4)]
    for client, name in zip(clients, ["ann", "bob", "ann"], strict=False):
        client.post("/login", data={"name": name, "password": "secret"})
    assert [client.get("/").status_code for client in clients] == [200, 200, 429, 200]


@pytest.mark.parametrize("path", ["/login", "/login?redirect"])
@pytest.mark.parametrize("is_signed_in", [False, True])
def test_a_wrong_password_counts_whatever_its_status(app, path, is_signed_in):
    with_sign_in(app, RateLimiter(app).limit("2/hour", key="ip", count="failures", clear_on_success=True))
    right, client = {"name": "ann", "password": "secret"}, app.test_client(use_cookies=is_signed_in)
    assert [client.post(path, data=right).status_code for _ in range(3)] == [302] * 3
    for _ in range(2):
        assert client.get(path).status_code != 429
        assert client.post(path, data={"password": "wrong"}).status_code != 429
    assert client.post(path, data=right).status_code == 429


def test_a_form_that_signs_no_one_in_is_not_a_free_success(app):
    with_sign_in(app)
    app.post("/")(RateLimiter(app).limit("1/hour", count="successes")(lambda: redirect("/")))
    assert statuses(app, "/ /", method="POST") == [302, 429]


@pytest.mark.parametrize(
    ("is_fixed", "options", "second"),
    [(False, {}, 429), (True, {}, 200), (True, {"trusted_proxies": "10.0.0.0/8"}, 429)],
)
def test_follows_proxy_fix_unless_it_has_proxies_of_its_own(app, is_fixed, options, second):
    app.get("/")(RateLimiter(app, **options).limit("1/hour")(ok))
    if is_fixed:
        app.wsgi_app = ProxyFix(app.wsgi_app)
    forwarded = [{"X-Forwarded-For": f"198.51.100.1, 192.0.2.{host}"} for host in (1, 2)]
    assert [statuses(app, "/", headers=headers)[0] for headers in forwarded] == [200, second]


def test_the_outcome_is_known_without_closing_the_response(app):
    limiter = RateLimiter(app, concurrency=1)
    app.get("/")(limiter.limit("2/hour", count="failures")(ok))
    judged = limiter.limit("1/hour", count="failures", was_successful=lambda _, response: response.status_code == 404)
    app.get("/judged", endpoint="judged")(judged(ok))
    kept = [app.test_client().get(path) for path in ("/", "/", "/", "/?abort=401", "/?throw", "/")]
    assert [response.status_code for response in kept] == [200, 200, 200, 401, 500, 429]
    assert statuses(app, "/judged?abort=404 /judged /judged") == [404, 200, 429]


@pytest.mark.parametrize("body", [lambda: iter("ab"), lambda: send_file(io.BytesIO(b"ab"), "text/plain")])
def test_a_slot_is_held_through_a_stream(app, body):
    app.get("/")(RateLimiter(app).limit(concurrency=1)(body))
    with app.test_client().get("/") as streaming:
        assert (streaming.status_code, statuses(app, "/")) == (200, [429])
    assert statuses(app, "/") == [200]


def test_a_view_can_be_called_in_a_test_request_context(app):
    view = RateLimiter(app).limit("1/hour")(ok)
    with app.test_request_context():
        assert (view(), view().status_code) == ({"remaining": 0}, 429)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda app: RateLimiter("1/hour"), "first argument is the application"),
        (lambda app: RateLimiter(app, key="ip"), "option `key`: it needs a `limit`"),
        (lambda app: RateLimiter(app).limit(ok), "takes a rate"),
        (lambda app: RateLimiter(app).limit("often")(ok), r"test_flask\.ok: option `limit`"),
        (lambda app: RateLimiter(app).limit(key="org")(ok), "org"),
    ],
)
def test_a_mistake_fails_at_import(app, mistake, message):
    with pytest.raises(OptionError, match=message):
        mistake(app)


def test_a_limit_may_stand_above_the_route(app):
    limiter, pages = RateLimiter(app), Blueprint("pages", __name__)

    @limiter.limit("1/hour", name="a")
    @limiter.limit("2/hour", name="b")
    @pages.get("/")
    @limiter.limit("3/hour", name="c")
    def index():
        return [limit.remaining for limit in g.rate_limit.limits]

    app.register_blueprint(pages)
    assert (app.test_client().get("/").json, statuses(app, "/")) == ([0, 1, 2], [429])


@pytest.mark.parametrize("account", [{"$ne": None}, ["ann"]])
def test_an_account_that_is_not_one_value_is_the_clients_mistake(app, account):
    limiter = RateLimiter(app)
    limit = limiter.limit("5/15m", key="account", attributes=lambda request: {"account": request.json["email"]})
    app.post("/login")(limit(ok))
    assert statuses(app, "/login", method="POST", json={"email": account}) == [400]
    assert statuses(app, "/login", method="POST", json={"email": "ann"}) == [200]
