"""What an untested agent has shown of how it takes our tools."""

from typing import Literal, TypeAlias

from .profile import Profile
from .programs import command_for

Route: TypeAlias = Literal["http", "stdio"]
OTHER_ROUTE: dict[Route, Route] = {"http": "stdio", "stdio": "http"}


class Habits:
    """What an agent advertises is too often wrong, so each belief stands until the agent breaks it.

    HTTP is tried first, since it needs no further process. The other route is the stdio relay.
    """

    def __init__(self, profile: Profile) -> None:
        self.route: Route = "http"
        self.is_route_settled = profile.is_known or not command_for("relay")
        #: Whether it lists a session's tools before it is prompted.
        self.lists_early = profile.isolates_sessions is None
        #: Whether a process that has served a session can serve the next.
        self.takes_another_session = True

    def settle_on(self, route: Route) -> None:
        self.route, self.is_route_settled = route, True

    def turn_from(self, route: Route) -> bool:
        """Note that a route did not work, and say whether there is another to try."""
        if not self.is_route_settled:
            self.route = OTHER_ROUTE[route]
        return self.route != route
