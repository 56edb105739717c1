"""nginx with one worker, as a peer or an upstream. A suite installs it with `need_apt("nginx", "nginx-light")`."""

from collections.abc import Mapping

from harness.process import SERVER_CORE, Server, free_port
from harness.sitting import Sitting

LIMIT_ZONE = "limit_req_zone $http_x_user zone=users:16m rate=1000000r/s;"
LIMIT = "limit_req zone=users burst=1000000 nodelay;"


def add_headers(headers: Mapping[str, str]) -> str:
    return "".join(f"add_header {name} '{value}';" for name, value in headers.items())


def nginx(sitting: Sitting, location: str, http: str = "", core: int = SERVER_CORE) -> Server:
    """Starts nginx with these directives for `location /` and for the `http` block."""
    port = free_port()
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    config = f"""
        daemon off; master_process off; pid {port}.pid;
        events {{ worker_connections 4096; }}
        http {{
            access_log off; keepalive_requests 100000000; {scratch}
            {http}
            server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }}
        }}
    """
    command = ["nginx", "-e", "stderr", "-p", str(sitting.folder), "-c", str(sitting.file("nginx.conf", config))]
    return sitting.server(command, port, core)
