"""What Google's two APIs have in common."""

import base64
import mimetypes
from urllib.parse import urlsplit

from thinkwell._backends.support import cache_hint, refuse_detail
from thinkwell._values.items import Image
from thinkwell._values.options import Options

from .api import Api

#: Gemini refuses an unsigned call. This stands for the signature of one from elsewhere.
NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


class GoogleStyle(Api):
    windows = (("gemma", 262_144), ("", 1_000_000))
    bad_key_mark = "API key not valid"

    def authorize(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def version(self, model: str) -> str:
        usual = "v1beta" if model.endswith("-latest") else "v1"
        version = self.env.get("GOOGLE_GENAI_API_VERSION") or usual
        return "v1beta" if version == "beta" else version

    def check(self, options: Options) -> None:
        cache_hint(self.name, options, ("mode",))  # It caches by itself, in its own way.

    def media_type(self, image: Image) -> str | None:
        refuse_detail(self.name, image)
        inline = image.inline()
        return inline[0] if inline else mimetypes.guess_type(urlsplit(image.image_url).path)[0]
