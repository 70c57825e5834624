"""A loopback server that speaks Gemini's wire format. It is no model: it thresholds the phantom that it is sent.

No figure measured against it says anything about Gemini's accuracy.
"""

import base64
import io
import json
import re
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image
from scipy import ndimage

GREYS = {"ball": (190, 255), "white disc": (190, 255), "rod": (15, 70)}
DROP, HANG = "drop the connection", "never answer"


@dataclass
class Call:
    path: str
    headers: dict
    raw: bytes

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        return self.body["contents"][0]["parts"][-1]["text"]

    @cached_property
    def pictures(self):
        blobs = [part["inlineData"]["data"] for part in self.body["contents"][0]["parts"] if "inlineData" in part]
        return [Image.open(io.BytesIO(base64.urlsafe_b64decode(blob))) for blob in blobs]

    @property
    def kind(self):
        if schema := self.body["generationConfig"].get("responseJsonSchema"):
            return schema["title"].lower()
        return "edit" if "Make one correction" in self.text else "paint"

    @property
    def labels(self):
        return [json.loads(name) for name in re.findall(r'^\d+\. (".*")', self.text, re.MULTILINE)]

    @property
    def colours(self):
        found = re.findall(r'^(?:-|\d+\.) (".*")(?::|, in) \w+ \(#(\w{6})\)', self.text, re.MULTILINE)
        return {json.loads(name): tuple(bytes.fromhex(code)) for name, code in found}

    def truth(self, label, picture=0, size=192):
        low, high = GREYS.get(label, (1, 0))
        grey = np.array(self.pictures[picture].convert("L").resize((size, size)))
        seen = (grey >= low) & (grey <= high)
        width = 9 if label == "rod" else 3  # the body's edge passes through the rod's greys
        return ndimage.maximum_filter(ndimage.minimum_filter(seen, width), width)


def encoded(picture, size=(1024, 1024), form="JPEG"):
    file = io.BytesIO()
    image = Image.fromarray(np.clip(picture, 0, 255).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    image.save(file, form, quality=75, subsampling="4:2:0")
    return file.getvalue()


def image_part(content, **more):
    return {"inlineData": {"mimeType": "image/jpeg", "data": base64.b64encode(content).decode()}, **more}


def reply(*parts, finish="STOP"):
    images = 1120 * sum("inlineData" in part and not part.get("thought") for part in parts)
    return 200, {
        "candidates": [{"finishReason": finish, "content": {"role": "model", "parts": list(parts)}}],
        "modelVersion": "stand-in",
        "usageMetadata": {
            "promptTokenCount": 1000,
            "candidatesTokenCount": 100 + images,
            "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": images}],
            "thoughtsTokenCount": 100,
        },
    }


def answer(value):
    return reply({"text": json.dumps(value)})


def error(code, message="", **detail):
    return code, {"error": {"code": code, "message": message, "status": "ERROR", "details": [detail]}}


def quota(period, delay="0s", message=""):
    status, body = error(429, message, violations=[{"quotaId": f"GenerateRequests{period}PerProject"}])
    body["error"]["details"].append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay})
    return status, body


BLOCKED = 200, {"promptFeedback": {"blockReason": "IMAGE_SAFETY"}, "usageMetadata": {"promptTokenCount": 1000}}
BAD_KEY = error(400, "API key not valid.", reason="API_KEY_INVALID")


def flat(call, change=lambda mask: mask):
    picture = np.zeros((192, 192, 3))
    for label, colour in call.colours.items():
        picture[change(call.truth(label))] = colour
    return picture


def paint(call, change=lambda mask: mask):
    return reply(image_part(encoded(flat(call, change))))


def _box(mask):
    points = np.argwhere(mask)
    return [round(1000 * edge / len(mask)) for edge in (*points.min(axis=0), *(points.max(axis=0) + 1))]


def survey(call):
    found = [
        {"picture": picture + 1, "label": number, "box_2d": _box(mask)}
        for picture in range(len(call.pictures))
        for number, label in enumerate(call.labels, start=1)
        if (mask := call.truth(label, picture)).any()
    ]
    return answer({"found": found})


def outlines(call):
    """An octagon in each label's box: a worse mask than the painter's."""
    items = []
    for label in call.labels:
        if (mask := call.truth(label)).any():
            top, left, bottom, right = box = _box(mask)
            turns = np.arange(8) * np.pi / 4
            xs, ys = left + (right - left) * (1 + np.cos(turns)) / 2, top + (bottom - top) * (1 + np.sin(turns)) / 2
            items.append({"label": label, "box_2d": box, "mask": np.c_[xs, ys].round().tolist()})
    return answer(items)


def _tinted(picture, colour):
    tint, high = np.array(picture.resize((192, 192), Image.Resampling.NEAREST), dtype=int), np.array(colour) > 0
    return tint[..., high].min(axis=2) - tint[..., ~high].max(axis=2) > 15


def next_click(call):
    label = json.loads(re.search(r'mask of (".*") on it', call.text)[1])
    depth = ndimage.distance_transform_edt(call.truth(label) & ~_tinted(call.pictures[1], (0, 255, 0)))
    if depth.max() < 6:
        return answer({"reason": "The mask fits.", "action": "stop"})
    point = [1000 * (n + 0.5) / len(depth) for n in np.unravel_index(depth.argmax(), depth.shape)]
    return answer({"reason": "A part is missed.", "action": "positive", "point": point})


def comparison(call):
    labels = []
    for number, (label, colour) in enumerate(call.colours.items(), start=1):
        truth, opinions = call.truth(label), []
        for picture in call.pictures[1:]:
            mask = _tinted(picture, colour)
            score = (2 * (mask & truth).sum() + 1) / (mask.sum() + truth.sum() + 1)
            fault = {"code": "missing_region", "words": "a part is missing"}
            opinions.append({"quality": round(0.95 * score, 3), "faults": [fault] * int(score < 0.8)})
        better = "second" if opinions[-1]["quality"] > opinions[0]["quality"] else "first"
        labels.append({"label": number, "better": better, **dict(zip(("first", "second"), opinions, strict=False))})
    return answer({"labels": labels})


def choice(call):
    action = "GENERATE" if "no mask yet" in call.text else "EDIT" if "missing region" in call.text else "ACCEPT"
    targeted = {"label": 1, "kind": "add", "error": "a part is missing"} if action == "EDIT" else {}
    return answer({"reason": "As scripted.", "action": action, "use_supports": True, **targeted})


USUAL = {
    "paint": paint,
    "edit": paint,
    "survey": survey,
    "outlines": outlines,
    "comparison": comparison,
    "choice": choice,
    "instruction": lambda call: answer({"instruction": "Follow the edge."}),
    "nextclick": next_click,
    "verification": lambda call: answer({k: {"reason": "As asked.", "passed": True} for k in ("changed", "plausible")}),
    "reading": lambda call: answer(
        {"evidence": "", "rationale": "", "phrases": [{"phrase": 1, "names": [], "side": "none", "wanted": True}]}
    ),
    "rewrite": lambda call: answer({"instruction": "Follow the edge more closely."}),
}


class StandIn(ThreadingHTTPServer):
    """`script` maps a kind of call to a function of the call, or to replies that are used up one by one."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls, self.script, self.latency_s = [], {}, 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def environment(self):
        """Empty values switch off whatever credentials and proxies the machine has."""
        url = f"http://127.0.0.1:{self.server_port}"
        return {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GOOGLE_VERTEX_BASE_URL": url,
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_API_KEY": "",
            "GOOGLE_CLOUD_PROJECT": "",
            "GOOGLE_CLOUD_LOCATION": "",
            "GOOGLE_GENAI_USE_ENTERPRISE": "false",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def of(self, *kinds):
        return [call for call in self.calls if call.kind in kinds]

    def reply_to(self, call):
        with self.lock:
            self.calls.append(call)
            scripted = self.script.get(call.kind)
            if isinstance(scripted, list):
                scripted = scripted.pop(0) if scripted else None
        time.sleep(self.latency_s)
        return (scripted(call) if callable(scripted) else scripted) or USUAL[call.kind](call)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = Call(self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])))
        given = self.server.reply_to(call)
        if given is HANG:
            self.server.closing.wait()
        if given in (DROP, HANG):
            return
        status, body = given
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
