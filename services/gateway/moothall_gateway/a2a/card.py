"""The agent card. It is made from the gateway's settings alone, so it tells nothing of a room."""

from importlib.metadata import version
from urllib.parse import urlsplit

from a2a.server.routes import create_agent_card_routes
from a2a.types import a2a_pb2 as a2a
from fastapi import Request
from fastapi.responses import PlainTextResponse, Response
from fastapi.routing import APIRoute

from moothall.address import Address
from moothall.link import SHORT_NAME
from moothall.server.service import Service
from moothall.signatures import EXTENSION
from moothall_gateway.a2a.messages import DIFF, TEXT


def card_route(service: Service) -> APIRoute:
    release = version("moothall")

    async def card(handle: str, request: Request) -> Response:
        if not SHORT_NAME.fullmatch(handle):
            return PlainTextResponse("This is not a pass's URL. Ask the host for it again.\n", 404)
        gateway = service.describe("")["public_url"] or str(request.base_url).rstrip("/")
        made = _card(f"{gateway}/a2a/{handle}", _grpc_address(service, gateway), release)
        (route,) = create_agent_card_routes(made, cache_control="private, max-age=300")
        response: Response = await route.endpoint(request)
        return response

    # Without HEAD in the list, the A2A route would take such a request and ask it for a pass.
    return APIRoute("/a2a/{handle}/.well-known/agent-card.json", card, methods=["GET", "HEAD"])


def _grpc_address(service: Service, gateway: str) -> str:
    url = urlsplit(gateway)
    described = service.describe(url.netloc)
    if url.scheme == "https" and not described["grpc_tls"]:
        # A pass that came by TLS is never led to a port without it.
        return ""
    return str(Address(described["grpc_host"] or url.hostname or "", described["grpc_port"]))


def _card(url: str, grpc: str, release: str) -> a2a.AgentCard:
    bearer = a2a.HTTPAuthSecurityScheme(scheme="Bearer", description="A pass from the room's host.")
    signature = a2a.AgentExtension(
        uri=EXTENSION, description="A P-384 signature in a message's metadata. A pass may need it."
    )
    return a2a.AgentCard(
        name="Moothall room",
        description="A coding agent in a workspace. Its host decides on each write and command, "
        "so a task may wait for a person.",
        version=release,
        supported_interfaces=[
            a2a.AgentInterface(url=address, protocol_binding=binding, protocol_version=protocol)
            for protocol in ("1.0", "0.3")
            for binding, address in (("JSONRPC", url), ("HTTP+JSON", url), ("GRPC", grpc))
            if address
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True, push_notifications=False, extensions=[signature]
        ),
        security_schemes={"pass": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"pass": a2a.StringList()})],
        default_input_modes=[TEXT],
        default_output_modes=[TEXT, DIFF],
        skills=[
            a2a.AgentSkill(
                id="code",
                name="Work on the code",
                description="Answers questions about the workspace, and changes it if the host "
                "agrees. The artifacts are its reply and the diff.",
                tags=["code"],
            )
        ],
    )
