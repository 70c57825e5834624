"""SAM 2.1's parts, called directly and on a small canvas: encoder, memory and mask decoder."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from segbanana.imaging.crop import CANVAS
from segbanana.models.device import fastest_precision
from segbanana.models.encoder import Layer
from segbanana.models.pixels import normalised
from segbanana.models.weights import Weights, loading, require_all

Encoded = Mapping[str, Tensor]
"""One canvas's entry from `Sam.encode`."""
NEGATIVE, POSITIVE, BOX_START, BOX_END = 0, 1, 2, 3


class Sam:
    layers: ClassVar[tuple[Layer, ...]] = (
        Layer("image16", 32, 0.7),
        Layer("stage8", 48, 1.0),
        Layer("skip8", 16, 0.5),
        Layer("skip4", 16, 0.7),
    )

    def __init__(self, weights: Weights, device: torch.device, size: int = CANVAS) -> None:
        from transformers import Sam2VideoConfig, Sam2VideoModel

        self.weights, self.device, self.size = weights, device, size
        with loading(weights, "a SAM 2.1 model"):
            config = Sam2VideoConfig.from_pretrained(weights.folder)
            config.image_size = config.prompt_encoder_config.image_size = size
            config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
            config.memory_attention_rope_feat_sizes = [size // 16] * 2
            model, info = Sam2VideoModel.from_pretrained(
                weights.folder, config=config, output_loading_info=True, dtype=torch.float32
            )
            require_all(info)
        self._model = model = model.eval().requires_grad_(False).to(device)
        with torch.inference_mode():
            blank = torch.zeros(1, 256, size // 16, size // 16, device=device)
            self._position = _tokens(model.vision_encoder.neck.position_encoding(blank.shape, device, blank.dtype))
            position = model.memory_encoder(blank, blank.new_zeros(1, 1, size, size))[1]
            self._memory_position = _tokens(position) + model.memory_temporal_positional_encoding[-1]
            self._decoder_position = model.get_image_wide_positional_embeddings()

    @torch.inference_mode()
    def encode(self, canvases: Sequence[NDArray[np.uint8]]) -> dict[str, Tensor]:
        """[canvas, channel, row, column] features; the number in each name is the stride in pixels."""
        model = self._model
        with fastest_precision(self.device):
            stages = model.vision_encoder.backbone(normalised(canvases, self.device)).intermediate_hidden_states
        fine, middle, coarse = model.vision_encoder.neck([stage.float() for stage in stages])[0][-3:][::-1]
        return {
            "skip4": model.mask_decoder.conv_s0(fine),
            "skip8": model.mask_decoder.conv_s1(middle),
            "image16": coarse,
            "stage8": stages[1].permute(0, 3, 1, 2),
        }

    @torch.inference_mode()
    def remember(self, image: Encoded, masks: Tensor) -> Tensor:
        """[mask, token, channel] memories of a canvas with each of `masks`, as if it were a frame of a video."""
        model, config = self._model, self._model.config
        masks = functional.interpolate(masks[:, None].to(self.device), size=self.size, mode="bilinear") > 0.5
        scaled = masks * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        with fastest_precision(self.device):
            memory = model.memory_encoder(self._batch(image["image16"], len(masks)), scaled.float())[0].flatten(2).mT
        return memory.float() + ~masks.flatten(1).any(1)[:, None, None] * model.occlusion_spatial_embedding_parameter

    @torch.inference_mode()
    def recall(self, image: Encoded, memories: Tensor) -> tuple[Tensor, Tensor]:
        """Mask logits and presence logits for [object, frame, token, channel] memories."""
        objects, frames = memories.shape[:2]
        features = self._batch(image["image16"], objects)
        with fastest_precision(self.device):
            attended = self._model.memory_attention(
                current_vision_features=_tokens(features),
                current_vision_position_embeddings=self._position.expand(-1, objects, -1),
                memory=memories.flatten(1, 2).transpose(0, 1),
                memory_posision_embeddings=self._memory_position.repeat(frames, objects, 1),
                num_object_pointer_tokens=0,
            )
        features = attended[0].mT.reshape(features.shape).float()
        no_point = features.new_zeros(objects, 1, 2), features.new_full((objects, 1), -1)
        logits, scores, presence = self._decode(image, features, *no_point, None, True)
        return logits[torch.arange(objects), scores.argmax(1)], presence

    @torch.inference_mode()
    def prompt(
        self, image: Encoded, points: Tensor, kinds: Tensor, prior: Tensor | None = None, several: bool = False
    ) -> tuple[Tensor, Tensor]:
        """[object, choice, row, column] mask logits and SAM's own [object, choice] estimates of their IoU.

        `points` are [object, point, (x, y)] on the canvas; `prior` holds logits at a quarter of its size.
        """
        features = self._batch(image["image16"], len(points)) + self._model.no_memory_embedding.view(1, -1, 1, 1)
        prior = None if prior is None else prior[:, None].to(self.device)
        return self._decode(image, features, points.to(self.device), kinds.to(self.device), prior, several)[:2]

    def _decode(
        self, image: Encoded, features: Tensor, points: Tensor, kinds: Tensor, prior: Tensor | None, several: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        sparse, dense = self._model.prompt_encoder(points[:, None], kinds[:, None].int(), None, prior)
        logits, scores, _, presence = self._model.mask_decoder(
            image_embeddings=features,
            image_positional_embeddings=self._decoder_position.expand(len(features), -1, -1, -1),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=several,
            high_resolution_features=[self._batch(image[name], len(features)) for name in ("skip4", "skip8")],
        )
        return logits[:, 0].cpu(), scores[:, 0].cpu(), presence.flatten().cpu()

    def _batch(self, features: Tensor, count: int) -> Tensor:
        return features.to(self.device, torch.float32).expand(count, -1, -1, -1)


def _tokens(features: Tensor) -> Tensor:
    return features.flatten(2).permute(2, 0, 1)
