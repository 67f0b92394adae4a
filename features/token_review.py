"""Asks the API server which user a token belongs to."""

from trimtab.apis.authentication.v1 import TokenReview, TokenReviewSpec, UserInfo
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Client

RULE = PolicyRule(
    api_groups=["authentication.k8s.io"], resources=["tokenreviews"], verbs=["create"]
)


async def bearer(client: Client, token: str, audience: str) -> UserInfo | None:
    """The token's user, or `None` unless the token is valid for `audience`."""
    if not token or not token.isascii():
        return None
    asked = TokenReview(spec=TokenReviewSpec(token=token, audiences=[audience]))
    path = "/apis/authentication.k8s.io/v1/tokenreviews"
    status = TokenReview.from_dict(await client.request("POST", path, body=asked.to_dict())).status
    return status.user if status.authenticated and audience in status.audiences else None
