"""Every call to Gemini goes through here: the cache, the cap, the rate limit, retries and threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
import tenacity
from google.genai import types
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from segbanana.agent.task import Failure
from segbanana.cache import DiskCache, content_key
from segbanana.context import RunContext
from segbanana.engines.gemini.connection import connect
from segbanana.engines.gemini.faults import NotSent, Transient, Unusable, classify
from segbanana.engines.gemini.ledger import TOKENS_A_PICTURE, Ledger, cost
from segbanana.engines.gemini.pacing import book
from segbanana.engines.gemini.prompts import Prompt
from segbanana.errors import Cancelled, InputError, ModelError
from segbanana.imaging.identity import scan_id
from segbanana.settings import Price, Settings

Item = TypeVar("Item")
Result = TypeVar("Result")
Answer = TypeVar("Answer", bound=BaseModel)

REPLY_FORMAT = 1
"""The version of a cached reply."""
MOST_TOKENS_OUT = 4096
"""Thinking included. It bounds a call's cost, and ends a runaway reply."""
DOWN_AFTER = 16
"""Requests in a row that used up their attempts. Without it, an outage would be waited out on every slice."""
_INCOMPLETE = ("NO_IMAGE", "IMAGE_OTHER", "OTHER", "MAX_TOKENS", "CONTINUATION", "MALFORMED_RESPONSE")


class _WithoutDefaults(GenerateJsonSchema):
    """The service's subset of JSON Schema has no `default`."""

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def price_of(model: str, settings: Settings) -> Price:
    price = settings.gemini.prices.get(model)
    if price is None or (model == settings.gemini.painter and not price.image):
        raise InputError(
            f"The settings give no price for {model}, so the cost cap could not hold.\n"
            f'Under [gemini.prices], add "{model}" = {{ input = ..., output = ..., image = ... }}.'
        )
    return price


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.gemini
        self._prices = {model: price_of(model, settings) for model in (settings.gemini.painter, settings.gemini.vision)}
        self._connection = connect(settings)
        self._cache = DiskCache("replies", settings.cache_gb) if settings.cache_gb else None
        self._owners: frozenset[str] = frozenset()
        self._worker = threading.local()
        self.ledger, self._unanswered = Ledger(settings.max_cost), 0
        self.versions: set[tuple[str, str]] = set()
        """Each model asked for, and the one that answered: Google reroutes some ids."""

    @property
    def name(self) -> str:
        return "Vertex AI" if self._connection.vertex else "Gemini Developer API"

    def about(self, *scans: np.ndarray) -> None:
        """The voxels of every scan that later prompts may show, so that a purge of any other spares their replies."""
        self._owners = frozenset(map(scan_id, scans))

    def start_run(self) -> None:
        """Each run has its own cap."""
        self.ledger, self._unanswered = Ledger(self.ledger.cap_usd), 0

    def each(
        self, serve: Callable[[Item], Result], items: Sequence[Item], context: RunContext
    ) -> list[Result | Failure]:
        """Serve items concurrently. `paint` and `ask` are called from within `serve`."""
        halt = threading.Event()
        fatal: list[Exception] = []

        def guarded(item: Item) -> Result | Failure:
            self._worker.halt = halt
            try:
                return serve(item)
            except Unusable as error:
                self._unanswered += isinstance(error, Transient)
                return Failure(str(error), final=isinstance(error, NotSent))
            except Exception as error:
                fatal.append(error)
                halt.set()
                raise

        pool = ThreadPoolExecutor(self._settings.concurrency, "gemini")
        try:
            futures = [pool.submit(guarded, item) for item in items]
            while wait(futures, 0.2, FIRST_EXCEPTION).not_done and not fatal:
                context.check()
            if fatal:
                raise fatal[0]
            return [future.result() for future in futures]
        finally:
            # Calls in flight are paid for, so they are left to finish and be cached. No other is sent.
            halt.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def paint(self, prompt: Prompt, sample: object = None) -> bytes:
        """An image file. Calls that differ only in `sample` are separate draws, and are cached apart."""
        config = {"response_modalities": ["IMAGE"], "image_config": {"aspect_ratio": "1:1", "image_size": "1K"}}
        config |= _thinking(self._settings.painter_thinking)
        return self._served(self._settings.painter, prompt, config, sample, _image_of, bytes)

    def ask(self, prompt: Prompt, schema: type[Answer], sample: object = None) -> Answer:
        """A validated answer. The SDK's own `parsed` is not validated."""

        def parse(content: bytes) -> Answer:
            try:
                return schema.model_validate_json(content.strip().removeprefix(b"```json").strip(b"`"))
            except ValidationError:
                raise Unusable("the reply was not the JSON that was asked for") from None

        config = {
            "response_mime_type": "application/json",
            "response_json_schema": schema.model_json_schema(schema_generator=_WithoutDefaults),
        }
        config |= _thinking(self._settings.vision_thinking)
        return self._served(self._settings.vision, prompt, config, sample, _text_of, parse)

    def _served(
        self,
        model: str,
        prompt: Prompt,
        config: dict[str, Any],
        sample: object,
        content_of: Callable[[types.GenerateContentResponse], bytes],
        parse: Callable[[bytes], Result],
    ) -> Result:
        key = content_key(
            REPLY_FORMAT, self._connection.endpoint, model, config, sample, prompt.text, *map(_array, prompt.pictures)
        )
        if self._cache and (stored := self._cache.get(key, self._owners)):
            self.ledger.count("cached")
            self.versions.add((model, stored["version"].tobytes().decode()))
            return parse(stored["content"].tobytes())
        if self._unanswered >= DOWN_AFTER:
            raise NotSent("the service has stopped answering")
        backoff = tenacity.wait_exponential_jitter(self._settings.backoff_s, 60, jitter=self._settings.backoff_s)
        response = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=tenacity.stop_after_attempt(self._settings.attempts),
            wait=lambda state: max(backoff(state), getattr(state.outcome and state.outcome.exception(), "wait_s", 0)),
            sleep=self._sleep,
            before_sleep=lambda _: self.ledger.count("retries"),
            reraise=True,
        )(self._sent, model, prompt, config)
        self._unanswered = 0
        version, content = response.model_version or "unknown", content_of(response)
        self.versions.add((model, version))
        result = parse(content)  # first: a refusal is not cached, so that another run asks again
        if self._cache:
            self._cache.put(key, {"content": _array(content), "version": _array(version.encode())}, self._owners)
        return result

    def _sent(self, model: str, prompt: Prompt, config: dict[str, Any]) -> types.GenerateContentResponse:
        price, parts = self._prices[model], list[Any]()
        for number, picture in enumerate(prompt.pictures, start=1):
            parts += [f"Picture {number}:", types.Part.from_bytes(data=picture, mime_type="image/png")]
        whole = types.GenerateContentConfig(
            **config,
            max_output_tokens=MOST_TOKENS_OUT,
            store=None if self._connection.vertex else False,  # Vertex AI has no such field
            automatic_continuation=False,  # each continuation would be billed, outside the cap
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        # No token is shorter than a byte.
        most_in = (TOKENS_A_PICTURE + 200) * len(prompt.pictures) + len(f"{prompt.text}{config}".encode())
        # One image is asked for, but a reply may hold as many as fit, and each is billed.
        images = MOST_TOKENS_OUT // TOKENS_A_PICTURE if "image_config" in config else 0
        reserved = cost(price, most_in, MOST_TOKENS_OUT - images * TOKENS_A_PICTURE, images)
        ledger = self.ledger  # a call may outlast its run
        ledger.reserve(reserved)
        try:
            self._sleep(book(self._connection.endpoint, model, self._settings.calls_per_minute, ledger.account))
            response = self._connection.client.models.generate_content(
                model=model, contents=[*parts, prompt.text], config=whole
            )
        except Exception as error:
            fault = classify(error, model)
            ledger.release(reserved, maybe_billed=isinstance(fault, Transient) and fault.maybe_billed)
            raise fault from (None if fault is error else error)
        is_empty = not (response.candidates or (response.prompt_feedback and response.prompt_feedback.block_reason))
        if is_empty and not response.usage_metadata:
            ledger.release(reserved, maybe_billed=False)
        else:
            ledger.settle(reserved, prompt.kind, price, response.usage_metadata, len(_images(response)))
        if is_empty:
            raise Transient("the reply was empty")
        return response

    def _sleep(self, seconds: float) -> None:
        if self._worker.halt.wait(seconds):
            raise Cancelled("The run has stopped.")


def _thinking(level: str) -> dict[str, Any]:
    return {"thinking_config": {"thinking_level": level.upper()}} if level else {}


def _array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, dtype=np.uint8)


def _images(response: types.GenerateContentResponse) -> list[bytes]:
    """Drafts are marked as thoughts."""
    blobs = [part.inline_data for part in response.parts or () if not part.thought]
    return [blob.data for blob in blobs if blob and blob.data]


def _image_of(response: types.GenerateContentResponse) -> bytes:
    _require_finished(response)
    if images := _images(response):
        return images[-1]
    spoke = any(part.text and not part.thought for part in response.parts or ())
    raise Unusable("the reply was text and no image" if spoke else "the reply held no image")


def _text_of(response: types.GenerateContentResponse) -> bytes:
    _require_finished(response)
    return "".join(part.text or "" for part in response.parts or () if not part.thought).encode(errors="replace")


def _require_finished(response: types.GenerateContentResponse) -> None:
    if response.prompt_feedback and response.prompt_feedback.block_reason:
        raise Unusable(f"the request was blocked: {response.prompt_feedback.block_reason.name}")
    finish = response.candidates[0].finish_reason if response.candidates else None
    reason = finish.name if finish else "STOP"
    if reason == "PUP_LIMITED_DISABLED":
        raise ModelError("Google has restricted this account under its use policy.\nSee the project's notices.")
    if reason not in ("STOP", "FINISH_REASON_UNSPECIFIED"):
        raise Unusable(f"the reply was {'cut short' if reason in _INCOMPLETE else 'blocked'}: {reason}")
