import os

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from servers import free_port, serving

import weirgate


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("WEIRGATE_") or name == "FORWARDED_ALLOW_IPS"]:
        del os.environ[name]
    loader = ("django.template.loaders.locmem.Loader", {"registration/login.html": "{{ form.errors }}"})
    settings.configure(
        SECRET_KEY="test",
        ALLOWED_HOSTS=["*"],
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:tests?mode=memory&cache=shared"}},
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": [loader]}}],
        USE_TZ=True,
        WEIRGATE={"store": "memory"},
    )
    django.setup()


@pytest.fixture(autouse=True)
def fresh_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    weirgate.forget_memory()


@pytest.fixture(scope="session")
def users():
    from django.contrib.auth.models import User

    call_command("migrate", verbosity=0)
    return [User.objects.create_user(name, password="secret") for name in ("ann", "bob")]


@pytest.fixture
def redis_port(tmp_path):
    port = free_port()
    with serving(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], port, tmp_path):
        yield port


@pytest.fixture
def store(request, tmp_path):
    """Options for the store that the test's parameter names."""
    if request.param == "redis":
        return {"store": f"redis://127.0.0.1:{request.getfixturevalue('redis_port')}", "store_timeout": "30s"}
    return {"store": "memory" if request.param == "memory" else f"file:{tmp_path / 'counts'}"}
