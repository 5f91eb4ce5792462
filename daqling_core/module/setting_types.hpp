#pragma once

#include <concepts>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/units.hpp"
#include "daqling_core/config/value.hpp"
#include "daqling_core/module/format_description.hpp"
#include "daqling_core/module/stream.hpp"

namespace daqling {

/// How a setting of type `T` is read from a topology and written back. Specialize it for a type of your own, with
/// `name()` for the help text, `read(const Value&)`, which throws `Invalid`, and `write(const T&)`.
template <typename T>
struct SettingType;

template <>
struct SettingType<bool> {
    static std::string name() { return "boolean"; }
    static bool read(const Value& value) { return value.as_bool(); }
    static Value write(bool flag) { return flag; }
};

template <std::integral T>
struct SettingType<T> {
    static std::string name() { return "integer"; }
    static T read(const Value& value) { return value.as_integer<T>(); }
    static Value write(T number) {
        return std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>{number};
    }
};

template <>
struct SettingType<double> {
    static std::string name() { return "number"; }
    static double read(const Value& value) { return value.as_number(); }
    static Value write(double number) { return number; }
};

template <>
struct SettingType<std::string> {
    static std::string name() { return "text"; }
    static std::string read(const Value& value) { return value.as_text(); }
    static Value write(const std::string& text) { return text; }
};

template <>
struct SettingType<std::filesystem::path> {
    static std::string name() { return "path"; }
    static std::filesystem::path read(const Value& value) { return value.as_path(); }
    static Value write(const std::filesystem::path& path) { return path.string(); }
};

template <>
struct SettingType<Duration> {
    static std::string name() { return "wall time"; }
    static Duration read(const Value& value) { return read_duration(value); }
    static Value write(Duration duration) { return to_seconds(duration); }
};

template <>
struct SettingType<PacketFormat> {
    static std::string name() { return "format"; }
    static PacketFormat read(const Value& value) { return read_format(value); }
    static Value write(const PacketFormat& format) { return write_format(format); }
};

/// For a type that has `read` and `write` of its own.
template <typename T>
struct SelfDescribing {
    static T read(const Value& value) { return T::read(value); }
    static Value write(const T& setting) { return setting.write(); }
};

template <>
struct SettingType<Size> : SelfDescribing<Size> {
    static std::string name() { return "size"; }
};

template <>
struct SettingType<Rate> : SelfDescribing<Rate> {
    static std::string name() { return "rate"; }
};

template <>
struct SettingType<DataSpan> : SelfDescribing<DataSpan> {
    static std::string name() { return "data time"; }
};

template <>
struct SettingType<SourceList> : SelfDescribing<SourceList> {
    static std::string name() { return "sources"; }
};

template <typename T>
struct SettingType<std::optional<T>> {
    static std::string name() { return SettingType<T>::name(); }
    static std::optional<T> read(const Value& value) {
        return value.is_null() ? std::nullopt : std::optional<T>{SettingType<T>::read(value)};
    }
    static Value write(const std::optional<T>& setting) { return setting ? SettingType<T>::write(*setting) : Value{}; }
};

template <typename T>
struct SettingType<std::vector<T>> {
    static std::string name() { return "list of " + SettingType<T>::name(); }
    static std::vector<T> read(const Value& value) {
        std::vector<T> items;
        for (const auto& item : value.as_list()) {
            items.push_back(SettingType<T>::read(item));
        }
        return items;
    }
    static Value write(const std::vector<T>& items) {
        Value list = Value::list();
        for (const auto& item : items) {
            list.push(SettingType<T>::write(item));
        }
        return list;
    }
};

}  // namespace daqling
