// A library with what C++ code takes for granted: statics, exceptions, streams and assertions.

#include <cassert>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

static const std::map<std::string, int> answers = {{"everything", 42}};

extern "C" int statics_answer() {
    return answers.empty() ? 0 : answers.at("everything");
}

extern "C" bool statics_catch() {
    try {
        throw std::runtime_error("caught in C++");
    } catch (const std::exception &error) {
        std::cout << error.what() << std::endl;
        return true;
    }
}

extern "C" void statics_throw() {
    throw std::runtime_error("nobody catches this");
}

extern "C" void statics_assert(int count) {
    assert(count > 0);
}
