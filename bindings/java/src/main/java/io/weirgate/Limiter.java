package io.weirgate;

import io.weirgate.internal.Engine;
import io.weirgate.internal.Program;
import io.weirgate.internal.Setup;
import io.weirgate.internal.Values;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A limiter for any code. Make one and keep it: all threads can share it, and it needs no closing.
 *
 * <pre>{@code
 * Limiter limiter = Limiter.of("100/minute");
 * if (limiter.check("ann").allowed()) { ... }
 * }</pre>
 */
public final class Limiter {
    private static final Set<String> MADE_IN_HANDLERS = ConcurrentHashMap.newKeySet();

    private final Engine engine;

    private Limiter(Map<String, ?> options) {
        engine = new Engine(options, Setup.plain());
        // Once is no mistake: a static field or a lazy bean is made during the first request that needs it.
        if (Program.isInHandler() && !MADE_IN_HANDLERS.add(Values.json(options))) {
            throw new IllegalStateException("Limiter.of() is called inside a handler, so each request makes a new "
                    + "limiter. Make it once, and keep it in a field or a bean");
        }
    }

    /** A limiter with one rate, such as {@code 100/minute}. */
    public static Limiter of(String limit) {
        return of(Map.of("limit", limit));
    }

    /** A limiter for a policy file, which is reloaded when it changes. */
    public static Limiter of(Path policy) {
        return of(Map.of("policy", policy));
    }

    /**
     * A limiter with any keys of a rule or a policy, such as {@code Map.of("limit", "5/15m", "store", "memory")}.
     *
     * @throws IllegalArgumentException naming the option at fault
     * @throws IllegalStateException if Spring's handlers make the same limiter more than once
     * @throws WeirgateException if the store cannot be opened
     */
    public static Limiter of(Map<String, ?> options) {
        return new Limiter(options);
    }

    /** Empties every memory store in this process and puts its clock back, for use between an application's tests. */
    public static void forgetMemory() {
        Engine.forgetMemory();
    }

    /** Moves the clock of every memory store forward, so that a test need not wait for a limit to recover. */
    public static void advanceClock(Duration duration) {
        Engine.advanceClock(duration);
    }

    /** Decides and charges one request. The value is that of the limit's {@code key}, which by default is the user. */
    public Decision check(String key) {
        return engine.check(key, true);
    }

    /** Decides and charges a request with these attributes. A null value is absent. */
    public Decision check(Map<String, ?> attributes) {
        return engine.check(attributes, true);
    }

    /** Answers as {@link #check(String)} would, and charges nothing. */
    public Decision peek(String key) {
        return engine.check(key, false);
    }

    /** Answers as {@link #check(Map)} would, and charges nothing. */
    public Decision peek(Map<String, ?> attributes) {
        return engine.check(attributes, false);
    }

    /** Frees a ticket's slots and reports its true costs, and says whether it was open. */
    public boolean settle(String ticket, Map<String, ?> settlement) {
        return engine.settle(ticket, settlement);
    }

    /** Keeps a ticket's slots from expiring, and says whether it was open. */
    public boolean renew(String ticket) {
        return engine.renew(ticket);
    }

    /** This process's metrics, in Prometheus's text format. */
    public String metrics() {
        return engine.metrics();
    }
}
