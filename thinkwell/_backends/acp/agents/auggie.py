"""Auggie, from Augment Code. It takes HTTP servers, though it does not advertise that."""

from ..profile import Profile


class Auggie(Profile):
    name = "auggie"
    command = ("auggie", "--acp")
    package = "@augmentcode/auggie"
    reported_names = ("auggie",)
    sign_in = "Run `auggie login`."
    state = ("~/.augment",)
