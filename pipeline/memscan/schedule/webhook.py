"""Tell a URL of each verdict or failure. The URL is a secret, so no message quotes it."""

import html
import http.client
import json
import re
import urllib.error
import urllib.request
from typing import Any

from memscan.core.errors import InputError, MemscanError
from memscan.core.schemas import FLAGGED
from memscan.schedule.history import Row

URL_VARIABLE = "MEMSCAN_WEBHOOK_URL"
FORMAT_VERSION = 1
TIMEOUT_SECONDS = 15

# Not `error`: its text may name a file, and a file's name may name a patient.
_POSTED = {"release", "status", "verdict", "current", "time", "gaps", "images_scored", "subjects_exposed"}
_POSTED |= {"fingerprint", "report", *FLAGGED}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET and no body, which would pass for a delivery."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        self._url = url.strip()
        if not re.fullmatch(r"https?://[\w.:\[\]-]+([/?][!-~]*)?", self._url, re.ASCII):
            raise InputError(f"{URL_VARIABLE} must be an http:// or https:// URL, with no spaces or password")

    def post(self, row: Row) -> None:
        line = f"memscan: {row.release}: {row.verdict or 'the audit failed'}"
        if row.verdict and row.error:
            line += ", and the evidence site failed"
        # Chat services show `text`, and would read <...> in it as a link or a mention.
        body = {"format_version": FORMAT_VERSION, "text": html.escape(line, quote=False), "failed": bool(row.error)}
        body |= row.model_dump(mode="json", include=_POSTED)
        try:
            request = urllib.request.Request(self._url, json.dumps(body).encode(), {"Content-Type": "application/json"})
            urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            raise MemscanError(f"the webhook answered with status {error.code}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = type(getattr(error, "reason", error)).__name__
            raise MemscanError(f"can't reach the webhook ({cause})") from None
