"""Activation functions."""

from zimt.frontends.onnx.arguments import choose
from zimt.frontends.onnx.ops.elementwise import as_float
from zimt.frontends.onnx.registry import op, register_all
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops import networks
from zimt.ops.arithmetic import clip
from zimt.ops.networks import widened
from zimt.ops.views import broadcast_to

register_all(Relu=networks.relu, Sigmoid=networks.sigmoid, Softplus=networks.softplus)
register_all(LeakyRelu=networks.leaky_relu, Elu=networks.elu)


@op("Gelu")
def gelu(x: Value, approximate: str = "none") -> Value:
    return networks.gelu(x, choose("approximate", approximate, {"none": False, "tanh": True}))


@op("PRelu")
def parametric_relu(x: Value, slope: Value) -> Value:
    return networks.leaky_relu(x, broadcast_to(e.widen(slope), x.shape))


@op("ThresholdedRelu")
@widened
def thresholded_relu(x: Value, alpha: float = 1.0) -> Value:
    return e.select(e.less(alpha, x), x, 0)


@op("Selu")
@widened
def selu(x: Value, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875) -> Value:
    return e.mul(networks.elu(x, alpha), gamma)


@op("Celu")
@widened
def celu(x: Value, alpha: float = 1.0) -> Value:
    return e.add(networks.relu(x), e.minimum(e.mul(e.expm1(e.div(x, alpha)), alpha), 0))


@op("HardSigmoid")
@widened
def hard_sigmoid(x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return clip(e.add(e.mul(x, alpha), beta), 0, 1)


@op("HardSwish")
@widened
def hard_swish(x: Value) -> Value:
    return e.mul(x, hard_sigmoid(x, 1 / 6))


@op("Swish")
@widened
def swish(x: Value, alpha: float = 1.0) -> Value:
    return e.mul(x, networks.sigmoid(e.mul(x, alpha)))


@op("Mish")
@widened
def mish(x: Value) -> Value:
    return e.mul(x, e.tanh(networks.softplus(x)))


@op("Softsign")
@widened
def softsign(x: Value) -> Value:
    return e.div(x, e.add(e.absolute(x), 1))


@op("Shrink")
def shrink(x: Value, bias: float = 0.0, lambd: float = 0.5) -> Value:
    real = as_float(x)
    upper = e.select(e.less(lambd, real), e.sub(real, bias), 0)
    return e.cast(e.select(e.less(real, -lambd), e.add(real, bias), upper), x.dtype)
