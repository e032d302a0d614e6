"""scikit-learn's conventions, without needing scikit-learn. An estimator is a dataclass of its options."""

import copy
import sys
from dataclasses import fields
from typing import Any, TypeVar

from ..errors import MinibertError
from .holder import NetworkHolder

Self = TypeVar("Self", bound="Estimator")
ROUTED = ("fit", "score")  # the methods that take sample_weight


class NotFitted(MinibertError, AttributeError):
    pass


class Estimator(NetworkHolder):
    def get_params(self: Any, deep: bool = True) -> dict[str, Any]:
        """The options, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_params(self: Self, **params: Any) -> Self:
        """Change options. The device, the precision and `quiet` hold at once, and the others from the next `fit`."""
        if unknown := params.keys() - self.get_params().keys():
            raise MinibertError(f"{type(self).__name__} has no option {min(unknown)!r}")
        vars(self).update(params)
        return self

    def set_fit_request(self: Self, *, sample_weight: bool | str | None) -> Self:
        """For scikit-learn's metadata routing: whether `fit` is to be given weights, or under which name."""
        return self._request("fit", sample_weight)

    def set_score_request(self: Self, *, sample_weight: bool | str | None) -> Self:
        """For scikit-learn's metadata routing: whether `score` is to be given weights, or under which name."""
        return self._request("score", sample_weight)

    def get_metadata_routing(self) -> Any:
        """What scikit-learn may route to this estimator."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # the name under which `clone` carries it over
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(type(self).__name__)
        for method in ROUTED:
            getattr(request, method).add_request(param="sample_weight", alias=None)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False, string=True))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __repr__(self: Any) -> str:
        given = {each.name: repr(getattr(self, each.name)) for each in fields(self)}
        changed = [f"{each.name}={given[each.name]}" for each in fields(self) if given[each.name] != repr(each.default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def _request(self: Self, method: str, alias: bool | str | None) -> Self:
        self._metadata_request: Any = self.get_metadata_routing()
        getattr(self._metadata_request, method).add_request(param="sample_weight", alias=alias)
        return self

    def _placed(self) -> Any:
        if not self.__sklearn_is_fitted__():
            # Only a program that has imported scikit-learn can be waiting for its exception.
            theirs = sys.modules.get("sklearn.exceptions")
            kind = type("NotFitted", (NotFitted, theirs.NotFittedError), {}) if theirs else NotFitted
            raise kind(f"this {type(self).__name__} has no model yet: call fit or load first")
        return super()._placed()
