import os

import uvicorn
from fastapi import FastAPI
from options import limit
from weirgate.asgi import RateLimitMiddleware

app = FastAPI()
app.add_middleware(RateLimitMiddleware, **limit(9))
app.get("/")(lambda: "ok")
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), proxy_headers=False)
