package io.weirgate.internal;

import io.weirgate.Decision;
import java.util.function.BiConsumer;

/** The answer to an HTTP request. It covers every engine that the request has met. */
public final class HttpDecision {
    private final Engine engine;
    private final RawDecision raw;
    private final HttpDecision earlier;
    private final Decision decision;
    private final Hold hold;

    HttpDecision(Engine engine, RawDecision raw, HttpDecision earlier) {
        this.engine = engine;
        this.raw = raw;
        this.earlier = earlier;
        this.decision = new EngineDecision(engine, raw, earlier == null ? null : earlier.decision);
        this.hold = raw.hold() == 0 ? null : new Hold(raw.hold(), raw.countsBytes());
    }

    /** This decision or an earlier one, if that engine made it; else null. */
    public HttpDecision madeBy(Engine wanted) {
        return engine == wanted ? this : earlier == null ? null : earlier.madeBy(wanted);
    }

    /** Whether the request has met no other engine. */
    public boolean isFirst() {
        return earlier == null;
    }

    public Decision decision() {
        return decision;
    }

    public boolean allowed() {
        return decision.allowed();
    }

    /** How long to wait now. The decision's delay also has the time already waited for earlier engines. */
    public long waitMs() {
        return raw.waitMs();
    }

    /** Null unless the request holds a slot of the latest engine, or how it ends matters to that. */
    public Hold hold() {
        return hold;
    }

    /** The response to a refused request that has these headers, either of which may be null. */
    public Refusal refusal(String accept, String origin) {
        return engine.refusal(encoded(), accept, origin);
    }

    /** Visits the name and value of each rate limit header. */
    public void eachHeader(BiConsumer<String, String> visitor) {
        raw.eachHeader(visitor);
    }

    byte[] encoded() {
        return raw.encoded();
    }
}
