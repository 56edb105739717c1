package io.weirgate;

import io.weirgate.internal.Engine;
import io.weirgate.internal.Program;
import io.weirgate.internal.Setup;
import io.weirgate.internal.Values;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A limiter for any code. Make one and keep it: all threads can share it, and it needs no closing.
 *
 * <pre>{@code
 * Limiter limiter = Limiter.of("100/minute");
 * if (limiter.check("ann").allowed()) { ... }
 * }</pre>
 */
public final class Limiter extends ClientActions {
    private static final Set<String> MADE_IN_HANDLERS = ConcurrentHashMap.newKeySet();

    private final Engine engine;

    private Limiter(Engine engine) {
        super(List.of(engine));
        this.engine = engine;
    }

    private static void refuseIfMadeForEachRequest(Map<String, ?> options) {
        // The first time is allowed, because a static field or a lazy bean may be made during a request.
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
        refuseIfMadeForEachRequest(options);
        return new Limiter(new Engine(options, Setup.ofProgram(false)));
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
        return engine.check(key, true).await();
    }

    /** Decides and charges a request with these attributes. A null value is absent. */
    public Decision check(Map<String, ?> attributes) {
        return engine.check(attributes, true).await();
    }

    /** As {@link #check(String)}, without blocking. */
    public CompletableFuture<Decision> checkAsync(String key) {
        return engine.check(key, true).future();
    }

    /** As {@link #check(Map)}, without blocking. */
    public CompletableFuture<Decision> checkAsync(Map<String, ?> attributes) {
        return engine.check(attributes, true).future();
    }

    /** Waits for a turn that costs 1, however long that takes. */
    public Decision wait(String key) throws InterruptedException {
        return engine.waiter(key, null, null).await();
    }

    /**
     * Waits until {@code cost} may be spent, and charges it. Callers go in the order in which they came, on every host
     * that shares the store. Unless the limit names a {@code burst}, no window holds more than the limit.
     *
     * @param key the value of the limit's key, or a {@code Map} of attributes
     * @param timeout null for none
     * @return a refusal, at once, if the turn is further off than the timeout or can never come
     */
    public Decision wait(Object key, long cost, Duration timeout) throws InterruptedException {
        return engine.waiter(key, cost, timeout).await();
    }

    /** As {@link #wait(Object, long, Duration)}, without blocking. Cancelling the future gives up the turn. */
    public CompletableFuture<Decision> waitAsync(Object key, long cost, Duration timeout) {
        return engine.waiter(key, cost, timeout).future();
    }

    /** Holds back all who wait under this key, on every host, as when a server has sent {@code Retry-After}. */
    public void pause(Object key, Duration length) {
        engine.pause(key, length);
    }

    /** Answers as {@link #check(String)} would, and charges nothing. */
    public Decision peek(String key) {
        return engine.check(key, false).await();
    }

    /** Answers as {@link #check(Map)} would, and charges nothing. */
    public Decision peek(Map<String, ?> attributes) {
        return engine.check(attributes, false).await();
    }

    /** Frees a ticket's slots and reports its true costs, and says whether it was open. */
    public boolean settle(String ticket, Map<String, ?> settlement) {
        return engine.settle(ticket, settlement).await();
    }

    /** Keeps a ticket's slots from expiring, and says whether it was open. */
    public boolean renew(String ticket) {
        return engine.renew(ticket).await();
    }

    /** This process's metrics, in Prometheus's text format. */
    public String metrics() {
        return engine.metrics();
    }
}
