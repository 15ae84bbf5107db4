"""As much of that library as vLLM uses: each request is counted when it ends, by route and class of status."""

from prometheus_client import Counter


class Instrumentator:
    def __init__(self, excluded_handlers, registry):
        self.excluded = excluded_handlers
        self.ended = Counter("http_requests", "Requests that have ended.", ["method", "status", "handler"])

    def add(self):
        return self

    def expose(self, *_, **__):
        return self

    def instrument(self, application):
        application.add_middleware(self.wrap)
        return self

    def wrap(self, app):
        async def count(scope, receive, send):
            status = 500

            async def note_status(message):
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, note_status)
            finally:
                if scope["type"] == "http" and scope["path"] not in self.excluded:
                    handler = "none" if status == 404 else scope["path"]
                    self.ended.labels(scope["method"], f"{status // 100}xx", handler).inc()

        return count
