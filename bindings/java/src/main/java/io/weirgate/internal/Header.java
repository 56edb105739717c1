package io.weirgate.internal;

import java.util.List;

/** One line of a request's or a response's head. */
public record Header(String name, String value) {
    /** The headers for a request that passed one limiter and then met another. */
    public static List<Header> stack(List<Header> earlier, List<Header> later) {
        Message question = new Message(Native.STACK_HEADERS, 2 * Native.WITH_HEADERS);
        return Native.ask(question.headers(earlier).headers(later)).headers();
    }
}
