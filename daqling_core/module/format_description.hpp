#pragma once

#include <string>

#include "daqling_core/config/value.hpp"
#include "daqling_core/record/packet_format.hpp"

namespace daqling {

/// Reads a format from a preset's name, the path of a JSON file, or an object. Throws `Invalid`.
PacketFormat read_format(const Value& value);

/// The object from which `read_format` makes the same format.
Value write_format(const PacketFormat& format);

/// The same for one number of a packet: a field, or a list of fields to add up.
FieldSum read_field_sum(const Value& value);
Value write_field_sum(const FieldSum& sum);

}  // namespace daqling
