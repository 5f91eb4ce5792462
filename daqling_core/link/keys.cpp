#include "daqling_core/link/keys.hpp"

#include <zmq.h>

#include <array>
#include <sstream>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

constexpr std::size_t key_length = 40;
using KeyText = std::array<char, key_length + 1>;

std::pair<std::string, std::string> make_key_pair() {
    KeyText public_key{};
    KeyText secret_key{};
    if (::zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) {
        throw Error{"this ZeroMQ was built without CURVE, which a system on several hosts needs"};
    }
    return {public_key.data(), secret_key.data()};
}

}  // namespace

Keys Keys::make() {
    auto [public_key, secret_key] = make_key_pair();
    return {std::move(public_key), std::move(secret_key), make_key_pair().second};
}

Keys Keys::read(std::string_view text) {
    Keys keys;
    std::istringstream{std::string{text}} >> keys.public_key >> keys.secret_key >> keys.password;
    KeyText derived{};
    if (keys.secret_key.size() != key_length || keys.password.size() != key_length ||
        ::zmq_curve_public(derived.data(), keys.secret_key.c_str()) != 0 || keys.public_key != derived.data()) {
        throw Error{"these are not the keys of a system"};
    }
    return keys;
}

}  // namespace daqling
