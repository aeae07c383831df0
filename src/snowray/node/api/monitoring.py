"""The routes that tell of the node itself."""

from aiohttp import web

from snowray.node.api.requests import json_response
from snowray.node.home import GENESIS
from snowray.node.status import health, peers, status, watch_metrics
from snowray.node.validator import Node


class MonitoringRoutes:
    def __init__(self, validator: Node) -> None:
        self._validator = validator
        self._scrape = watch_metrics(validator)
        self._genesis = (validator.home.path / GENESIS).read_bytes()
        self.routes = [
            web.get("/status", self._get_status),
            web.get("/health", self._get_health),
            web.get("/peers", self._get_peers),
            web.get("/genesis", self._get_genesis),
            web.get("/metrics", self._get_metrics),
        ]

    async def _get_status(self, request: web.Request) -> web.Response:
        return json_response(status(self._validator))

    async def _get_health(self, request: web.Request) -> web.Response:
        found = health(self._validator)
        return json_response(found, 200 if found["healthy"] else 503)

    async def _get_peers(self, request: web.Request) -> web.Response:
        return json_response({"peers": peers(self._validator)})

    async def _get_genesis(self, request: web.Request) -> web.Response:
        return web.Response(body=self._genesis, content_type="application/json")

    async def _get_metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=self._scrape(), headers={"Content-Type": "text/plain; version=0.0.4"})
