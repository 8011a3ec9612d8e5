// The narrow floating-point formats. Narrowing rounds to nearest even and gives the hardware's one NaN.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace stand_in {

inline float from_f16(uint16_t bits) {
    uint32_t sign = uint32_t(bits & 0x8000) << 16, magnitude = uint32_t(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude);
    return std::bit_cast<float>(sign | magnitude) * 0x1p112f;  // the two exponent biases differ by 112
}

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t(bits) << 16); }

inline uint32_t shift_right_to_nearest_even(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline uint16_t to_f16(float value) {
    if (std::isnan(value)) return 0x7fff;
    uint32_t sign = std::signbit(value) ? 0x8000 : 0;
    float magnitude = std::fabs(value);
    if (magnitude >= 0x1p16f) return sign | 0x7c00;
    if (magnitude < 0x1p-14f) return sign | uint32_t(std::nearbyint(magnitude * 0x1p24f));
    return sign | shift_right_to_nearest_even(std::bit_cast<uint32_t>(magnitude * 0x1p-112f), 13);
}

inline uint16_t to_bf16(float value) {
    return std::isnan(value) ? 0x7fff : shift_right_to_nearest_even(std::bit_cast<uint32_t>(value), 16);
}

inline float round_to_tf32(float value) {
    if (std::isnan(value)) return value;
    return std::bit_cast<float>(shift_right_to_nearest_even(std::bit_cast<uint32_t>(value), 13) << 13);
}

}  // namespace stand_in
