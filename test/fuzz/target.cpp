// The program: what libFuzzer calls, and what the targets share.

#include "test/fuzz/target.hpp"

#include <set>

#include "daqling_core/config/text_file.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/json_mutator.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace daqling::fuzz {
namespace {

namespace fs = std::filesystem;

std::map<std::string, const Target*>& targets() {
    static std::map<std::string, const Target*> all;
    return all;
}

const Target* chosen = nullptr;
JsonMutator mutator;

void run_in_scratch(std::string_view input) {
    static const fs::path home = fs::current_path();
    fs::current_path(scratch());
    try {
        chosen->run(Tape{input});
    } catch (const Error&) {
        fs::current_path(home);
        throw;
    }
    fs::current_path(home);
}

std::optional<Value> json_at_front(Tape& tape) {
    try {
        return parse_json(tape.text());
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// Returns the folder with the seeds.
fs::path sow() {
    auto folder = emptied("seeds");
    const Seeds seeds = chosen->seeds();
    require(!seeds.empty());
    for (std::size_t index = 0; index < seeds.size(); ++index) {
        put(folder / std::to_string(index), seeds[index]);
        surely([&] { run_in_scratch(seeds[index]); });
        Tape tape{seeds[index]};
        mutator.learn(json_at_front(tape).value_or(Value{}));
    }
    return folder;
}

/// Returns libFuzzer's arguments.
std::vector<std::string> set_up(std::vector<std::string> words) {
    const auto target = std::ranges::find_if(
        targets(), [&](const auto& entry) { return std::ranges::count(words, "--target=" + entry.first) > 0; });
    if (target == targets().end()) {
        const bool lists = words.back() == "--list";
        fmt::print(stderr, "{}", lists ? "" : "Give --target=NAME, and libFuzzer's own arguments. The names:\n");
        for (const auto& [name, each] : targets()) {
            fmt::print("{}\n", name);
        }
        std::exit(lists ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    }
    chosen = target->second;
    enclose();
    const fs::path seeds = sow();
    const bool replays =
        std::any_of(words.begin() + 1, words.end(), [](auto& word) { return fs::is_regular_file(word); });
    // Defaults, as the last of a flag counts. Leaks are sought at the exit, and not after every input.
    // Without -handle_xfsz=0, a file past the enclosure's limit would be a finding, and not an error for the target.
    words.insert(words.begin() + 1, {"-artifact_prefix=" + (fs::current_path() / target->first).string() + "-",
                                     "-print_final_stats=1", "-print_funcs=0", "-detect_leaks=0", "-max_len=16384",
                                     "-timeout=60", "-rss_limit_mb=2048", "-malloc_limit_mb=512", "-handle_xfsz=0"});
    if (!replays) {
        words.push_back(seeds);
    }
    return words;
}

/// Half of the time it puts extreme numbers in place of some bytes. Unlike most of libFuzzer's own changes, that
/// leaves the lengths of all pieces right.
std::size_t mutate_bytes(std::uint8_t* data, std::size_t size, std::size_t most, std::minstd_rand& random) {
    if (size < sizeof(std::uint64_t) || random() % 2 == 0) {
        return LLVMFuzzerMutate(data, size, most);
    }
    for (auto count = 1 + random() % 3; count > 0; --count) {
        const std::size_t width = std::size_t{1} << (random() % 4);
        const std::uint64_t power = random() % 2 == 0 ? 0 : std::uint64_t{1} << (8 * width - 1 - random() % 8);
        const std::uint64_t number = power + random() % 4 - 2;
        std::memcpy(data + random() % (size - width + 1), &number, width);
    }
    return size;
}

/// Changes the JSON at the front of an input as JSON, or what follows that, or any of its bytes.
std::size_t mutate(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    std::minstd_rand random{seed};
    Tape tape{{reinterpret_cast<const char*>(data), size}};
    const std::size_t front = Tape{tape}.text().size() + 1;
    const bool looks_like_json = size > 0 && (data[0] == '{' || data[0] == '[' || data[0] == '/');
    if (!looks_like_json || random() % 16 == 0) {
        return mutate_bytes(data, size, most, random);
    }
    if (front < std::min(size, most) && random() % 4 != 0) {
        return front + mutate_bytes(data + front, size - front, most - front, random);
    }
    if (auto json = json_at_front(tape)) {
        mutator.mutate(*json, random);
        const std::string changed = json->dump() + (tape.empty() ? "" : '\0' + std::string{tape.take()});
        if (changed.size() <= most) {
            std::ranges::copy(changed, data);
            return changed.size();
        }
    }
    return LLVMFuzzerMutate(data, size, most);
}

}  // namespace

Target::Target(const char* name, Seeds (*make_seeds)(), void (*run_input)(Tape)) noexcept
    : seeds{make_seeds}, run{run_input} {
    targets()[name] = this;
}

void require(bool holds, std::string_view detail, std::source_location where) {
    if (!holds) {
        fmt::print(stderr, "{}:{}: a property does not hold. {}\n", where.file_name(), where.line(), detail);
        std::abort();
    }
}

const Registry& registry() {
    static const Registry installed;
    static const Registry closed = [] {
        Registry all;
        for (const auto& name : installed.names()) {
            all.add(installed.at(name));
        }
        all.add_loader(".so", [](const fs::path&, const std::string&) -> ModuleType { throw Error{"no plug-ins"}; });
        return all;
    }();
    return closed;
}

Seeds configs_in(const fs::path& folder) {
    const fs::directory_iterator entries{fs::path{SOURCE_FOLDER} / "configs" / folder};
    Seeds texts;
    for (const auto& path : std::set<fs::path>{begin(entries), end(entries)}) {
        if (path.extension() == ".json") {
            texts.push_back(read_text_file(path));
        }
    }
    return texts;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): AddressSanitizer calls it. These save a quarter of the time.
extern "C" const char* __asan_default_options() { return "detect_stack_use_after_return=0:malloc_context_size=4"; }

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
    static auto words = set_up({*arguments, *arguments + *count});
    static std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (auto& word : words) {
        pointers.push_back(word.data());
    }
    *count = static_cast<int>(pointers.size());
    *arguments = pointers.data();
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    try {
        run_in_scratch({reinterpret_cast<const char*>(data), size});
    } catch (const Error& refusal) {
        require(*refusal.what() != '\0', "a refusal has no words");
    }
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    return mutate(data, size, most, seed);
}

}  // namespace daqling::fuzz
