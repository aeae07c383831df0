"""The HTTP interface for clients. docs/validator/openapi.yaml describes it.

Each file of routes has a class that takes the `Node` and lists its `routes`, and `server.py` names
those classes. A handler refuses a request by raising `HttpError`. A read-only token opens every GET route.
"""
