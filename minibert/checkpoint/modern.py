"""The settings that only ModernBERT has, both ways: which layers are local, their window, and the rotary bases."""

from dataclasses import replace

from ..model.modern import ModernConfig
from .settings import JSON, Settings

GLOBAL, LOCAL = "full_attention", "sliding_attention"
ONLY_PLAIN_ROTARY = "minibert has only unscaled rotary positions: choose another model"


def with_modern_settings(config: ModernConfig, config_json: Settings) -> ModernConfig:
    head_size = config.hidden_size // config.heads
    config_json.expect(head_dim=head_size)
    if head_size % 2:
        raise config_json.refusal("num_attention_heads", "rotary positions need heads of an even size")
    return replace(
        config,
        global_layers=_global_layers(config_json, config.layers),
        window=_window(config_json, config.window),
        global_rotary_base=_rotary_base(config_json, GLOBAL, "global_rope_theta", config.global_rotary_base),
        local_rotary_base=_rotary_base(config_json, LOCAL, "local_rope_theta", config.local_rotary_base),
    )


def modern_settings(config: ModernConfig) -> JSON:
    """Version 5 of `transformers` names each layer's type. Version 4, and other programs, know only a period."""
    global_layers = [index for index in config.global_layers if index < config.layers]
    settings: JSON = {
        "layer_types": [GLOBAL if index in global_layers else LOCAL for index in range(config.layers)],
        "local_attention": 2 * config.window,
        "global_rope_theta": config.global_rotary_base,
        "local_rope_theta": config.local_rotary_base,
        "embedding_dropout": config.hidden_dropout,
    }
    period = global_layers[1] if len(global_layers) > 1 else config.layers
    if global_layers == list(range(0, config.layers, period)):
        settings["global_attn_every_n_layers"] = period
    return settings


def _global_layers(config_json: Settings, layers: int) -> tuple[int, ...]:
    types = config_json.read("layer_types", list)
    if types is None:
        period = config_json.read("global_attn_every_n_layers", int, 3)
        if period < 1:
            raise config_json.refusal("global_attn_every_n_layers", "it must be at least 1")
        return tuple(range(0, layers, period))
    if len(types) != layers or any(kind not in (GLOBAL, LOCAL) for kind in types):
        raise config_json.refusal("layer_types", f"it must give {GLOBAL} or {LOCAL} for each of the {layers} layers")
    return tuple(index for index, kind in enumerate(types) if kind == GLOBAL)


def _window(config_json: Settings, usual: int) -> int:
    """`local_attention` counts both sides. `sliding_window` counts one, and wins over it."""
    both_sides = config_json.read("local_attention", int, 2 * usual)
    window = config_json.read("sliding_window", int, both_sides // 2)
    if window < 1:
        key = "local_attention" if config_json.get("sliding_window") is None else "sliding_window"
        raise config_json.refusal(key, "a token must see at least one to each side")
    return window


def _rotary_base(config_json: Settings, layer_type: str, older_key: str, usual: float) -> float:
    config_json.expect_unset("rope_scaling", reason=ONLY_PLAIN_ROTARY)
    parameters = config_json.section("rope_parameters").section(layer_type)
    for key in ("rope_type", "type"):
        if parameters.read(key, str, "default") != "default":
            raise parameters.refusal(key, ONLY_PLAIN_ROTARY)
    settings, key = (parameters, "rope_theta") if "rope_theta" in parameters else (config_json, older_key)
    if key in settings and settings[key] is None:  # Versions of `transformers` disagree about what this means.
        raise settings.refusal(key, "it must be a number")
    base = settings.read(key, float, usual)
    if not base > 0:
        raise settings.refusal(key, "it must be above 0")
    return float(base)
