#include "daqling_core/platform/installation.hpp"

#include <dlfcn.h>

#include "daqling_core/interface.hpp"

namespace daqling {

std::string_view version() { return DAQLING_VERSION; }

std::filesystem::path installation_prefix() {
    static const char inside_this_library = 0;
    Dl_info library{};
    ::dladdr(&inside_this_library, &library);
    return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

}  // namespace daqling
