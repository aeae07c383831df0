openapi: 3.1.0
info:
  title: Snowray validator
  version: "1"
  description: >-
    Any node takes transactions and serves the final chain. A transaction is opaque bytes, and its id
    is their SHA-256. The same bytes land once, however often and wherever they are sent. With a token in
    the node's config, every route needs it, and a read-only token gets 403 for a POST other than /query. Without a token,
    requests with an Origin header get 403.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: http://127.0.0.1:7700
security:
  - {}
  - token: []
paths:
  /tx:
    post:
      operationId: submit
      summary: Submit one transaction
      parameters:
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        description: The transaction, 1 to 65,536 bytes. The content type is ignored.
        content: { application/octet-stream: {} }
      responses:
        "200": { $ref: "#/components/responses/Receipt", description: "Final, and executed if there is an application." }
        "202": { $ref: "#/components/responses/Receipt", description: "In the pool, which is not durable." }
        "413": { $ref: "#/components/responses/Error", description: Too large. }
        "422": { $ref: "#/components/responses/Error", description: Refused by the validity function or the application. }
        "429": { $ref: "#/components/responses/Error", description: "The pool is full, or the application is behind. Try again." }
        "503": { $ref: "#/components/responses/Error", description: The node is stopping. It may still land. }
        "504": { $ref: "#/components/responses/Receipt", description: The wait ran out. It may still land. }
        default: { $ref: "#/components/responses/Error" }
  /txs:
    post:
      operationId: submitBatch
      summary: Submit a batch
      description: The pool takes all of it or none. Its transactions can land in different blocks.
      parameters:
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        description: At most 2 MiB, with at most 1 MiB of transactions.
        content:
          application/json:
            schema:
              type: object
              required: [transactions]
              additionalProperties: false
              properties:
                transactions: { type: array, maxItems: 5000, items: { $ref: "#/components/schemas/Bytes" } }
      responses:
        "200": { $ref: "#/components/responses/Receipts", description: "All are final, and executed if there is an application." }
        "202": { $ref: "#/components/responses/Receipts", description: Some are only in the pool. }
        "413": { $ref: "#/components/responses/Error", description: Too large. }
        "422": { $ref: "#/components/responses/Error", description: Refused by the validity function or the application. }
        "429": { $ref: "#/components/responses/Error", description: "The pool is full, the application is behind, or 64 batches wait." }
        "503": { $ref: "#/components/responses/Error", description: The node is stopping. They may still land. }
        "504": { $ref: "#/components/responses/Receipts", description: The wait ran out. They may still land. }
        default: { $ref: "#/components/responses/Error" }
  /tx/{id}:
    get:
      operationId: lookup
      summary: Look up a transaction
      parameters:
        - { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/Hash" } }
      responses:
        "200": { $ref: "#/components/responses/Receipt", description: "Final, and executed if there is an application." }
        "202": { $ref: "#/components/responses/Receipt", description: "In this node's pool, or final and not yet executed." }
        "404": { $ref: "#/components/responses/Error", description: Unknown to this node. }
        default: { $ref: "#/components/responses/Error" }
  /tx/{id}/proof:
    get:
      operationId: proof
      summary: Prove that a transaction is final and, with an application, its result
      parameters:
        - { name: result, in: query, description: False proves finality alone. So does a pin., schema: { type: boolean, default: true } }
        - { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/Hash" } }
        - $ref: "#/components/parameters/pin"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: The proof.
          content: { application/json: { schema: { $ref: "#/components/schemas/Proof" } } }
        "404": { $ref: "#/components/responses/Error", description: Not final on this node. }
        "422": { $ref: "#/components/responses/Error", description: Too large without a pin. }
        "410": { $ref: "#/components/responses/Error", description: The result is from before this node's snapshot. }
        "504": { $ref: "#/components/responses/Error", description: Too few validators signed in time. }
        default: { $ref: "#/components/responses/Error" }
  /state/{height}/proof:
    get:
      operationId: stateProof
      summary: Prove the hash of the application's state after a block
      parameters:
        - { name: height, in: path, required: true, schema: { type: integer, minimum: 1 } }
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: The proof.
          content: { application/json: { schema: { $ref: "#/components/schemas/Proof" } } }
        "404": { $ref: "#/components/responses/Error", description: "Not final on this node, or no application." }
        "410": { $ref: "#/components/responses/Error", description: From before this node's snapshot. }
        "503": { $ref: "#/components/responses/Error", description: This node's state differs from the others'. }
        "504": { $ref: "#/components/responses/Error", description: Too few validators signed in time. }
        default: { $ref: "#/components/responses/Error" }
  /query:
    post:
      operationId: query
      summary: Ask the application
      parameters:
        - { name: min_height, in: query, description: "Wait until this block is executed. On a chain with no block, 1 makes one.", schema: { type: integer, minimum: 0, default: 0 } }
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        description: Any JSON, of at most 256 KiB.
        content: { application/json: {} }
      responses:
        "200":
          description: The application's answer, in the state after block `height`.
          content:
            application/json:
              schema: { type: object, required: [answer, height], properties: { answer: {}, height: { type: integer }, proof: {} } }
        "400": { $ref: "#/components/responses/Error", description: The application refuses it. }
        "404": { $ref: "#/components/responses/Error", description: "No application, or it takes no queries." }
        "429": { $ref: "#/components/responses/Error", description: 64 queries wait. }
        "503": { $ref: "#/components/responses/Error", description: "The application fails, or its state differs." }
        "504": { $ref: "#/components/responses/Error", description: It did not reach `min_height` in time. }
        default: { $ref: "#/components/responses/Error" }
  /blocks:
    get:
      operationId: blocks
      summary: Stream final blocks
      description: >-
        One block a line, in order, until `to` or until the node stops. An idle chain sends nothing. At a
        pruned block, or if the node fails or stops before `to`, the reply is cut off without its last chunk,
        after an object with `error` and `status` and no newline.
      parameters:
        - { name: from, in: query, schema: { type: integer, minimum: 0, default: 1 } }
        - { name: to, in: query, description: The last height to send., schema: { type: integer, minimum: 1 } }
      responses:
        "200":
          description: The stream.
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Block" } } }
        "410": { $ref: "#/components/responses/Error", description: The first block is pruned or missing. }
        "429": { $ref: "#/components/responses/Error", description: 64 streams are open. }
        default: { $ref: "#/components/responses/Error" }
  /blocks/{height}:
    get:
      operationId: block
      summary: Read a final block
      parameters:
        - { name: height, in: path, required: true, schema: { type: integer, minimum: 1 } }
      responses:
        "200":
          description: The block.
          content: { application/json: { schema: { $ref: "#/components/schemas/Block" } } }
        "404": { $ref: "#/components/responses/Error", description: Not final on this node. }
        "410": { $ref: "#/components/responses/Error", description: Pruned or missing on this node. }
        "429": { $ref: "#/components/responses/Error", description: Too many replies are unread. }
        default: { $ref: "#/components/responses/Error" }
  /blocks/{height}/proof:
    get:
      operationId: blockProof
      summary: Prove that a block is final
      parameters:
        - { name: height, in: path, required: true, schema: { type: integer, minimum: 1 } }
        - $ref: "#/components/parameters/pin"
        - $ref: "#/components/parameters/timeout"
      responses:
        "200":
          description: The proof.
          content: { application/json: { schema: { $ref: "#/components/schemas/Proof" } } }
        "404": { $ref: "#/components/responses/Error", description: Not final on this node. }
        "422": { $ref: "#/components/responses/Error", description: Too large without a pin. }
        "504": { $ref: "#/components/responses/Error", description: Too few validators signed in time. }
        default: { $ref: "#/components/responses/Error" }
  /validators:
    get:
      operationId: validators
      summary: The validator set of a height, or by default the one in force
      parameters:
        - { name: height, in: query, description: At most the next height., schema: { type: integer, minimum: 0 } }
      responses:
        "200":
          description: The set.
          content: { application/json: { schema: { $ref: "#/components/schemas/ValidatorSet" } } }
        "404": { $ref: "#/components/responses/Error", description: That height's set is not known yet. }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: submitChange
      summary: Change the set, and wait until that is final
      parameters:
        - $ref: "#/components/parameters/timeout"
      requestBody:
        required: true
        description: A file that `snowray set sign` has signed, of at most 8 MiB.
        content: { application/json: { schema: { type: object } } }
      responses:
        "200":
          description: The new set.
          content: { application/json: { schema: { $ref: "#/components/schemas/ValidatorSet" } } }
        "409": { $ref: "#/components/responses/Error", description: "Already made, or stale." }
        "422": { $ref: "#/components/responses/Error", description: "Short of signatures, for another chain, or with terms that a linked member cannot run." }
        "504": { $ref: "#/components/responses/Error", description: The wait ran out. It may still land. }
        default: { $ref: "#/components/responses/Error" }
  /genesis:
    get:
      operationId: genesis
      summary: The node's genesis.json
      responses:
        "200": { description: The file., content: { application/json: { schema: { type: object } } } }
        default: { $ref: "#/components/responses/Error" }
  /health:
    get:
      operationId: health
      summary: Whether the chain moves when it has work
      responses:
        "200":
          description: It is moving or idle.
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
        "503":
          description: Work has waited 10 s with nothing final, it is cut off from the stake or the source that it needs, its history is forked, its application is in trouble, or it is stopping.
          content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
        default: { $ref: "#/components/responses/Error" }
  /peers:
    get:
      operationId: peers
      summary: Everyone whom the node admits, and any other source of blocks
      responses:
        "200":
          description: The peers, connected or not.
          content:
            application/json:
              schema:
                type: object
                required: [peers]
                properties:
                  peers: { type: array, items: { $ref: "#/components/schemas/Peer" } }
        default: { $ref: "#/components/responses/Error" }
  /status:
    get:
      operationId: status
      summary: The node's height, its estimate of dissent and its certificate
      responses:
        "200":
          description: The status.
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        default: { $ref: "#/components/responses/Error" }
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      responses:
        "200": { description: The text format., content: { text/plain: { schema: { type: string } } } }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  parameters:
    wait:
      name: wait
      in: query
      description: Whether to answer only after finality.
      schema: { type: boolean, default: true }
    pin:
      name: pin
      in: query
      description: The height of a block that the verifier knows to be final. The proof then leads to it.
      schema: { type: integer, minimum: 1 }
    timeout:
      name: timeout
      in: query
      description: The seconds to wait.
      schema: { type: number, exclusiveMinimum: 0, maximum: 300, default: 30 }
  responses:
    Receipt:
      description: Where a transaction is.
      content: { application/json: { schema: { $ref: "#/components/schemas/Receipt" } } }
    Receipts:
      description: A receipt for each transaction, in the order sent.
      content:
        application/json:
          schema:
            type: object
            required: [receipts]
            properties:
              receipts: { type: array, items: { $ref: "#/components/schemas/Receipt" } }
              error: { type: string }
    Error:
      description: What was wrong.
      content:
        application/json:
          schema: { type: object, required: [error], properties: { error: { type: string } } }
  schemas:
    Hash: { type: string, pattern: "^[0-9a-f]{64}$" }
    Bytes: { type: string, contentEncoding: base64 }
    Receipt:
      type: object
      required: [id, height, index]
      properties:
        id: { $ref: "#/components/schemas/Hash" }
        height: { type: [integer, "null"], description: "From 1. Null until it is final." }
        index: { type: [integer, "null"], description: "Its place in the block, from 0." }
        result:
          type: [object, "null"]
          description: Only with an application. Null until it is executed, and before this node's snapshot.
          properties:
            code: { type: integer, description: 0 for success. }
            data: { $ref: "#/components/schemas/Bytes" }
        error: { type: string, description: Why the answer came before finality. }
    Block:
      type: object
      required: [height, hash, parent, proposer, signature, transactions, time, change]
      properties:
        height: { type: integer }
        hash: { $ref: "#/components/schemas/Hash" }
        parent: { $ref: "#/components/schemas/Hash", description: "For block 1, the chain's id." }
        proposer: { type: integer, description: "Its place in the set of that height, from 0." }
        signature: { $ref: "#/components/schemas/Bytes", description: The proposer's. It is no proof of finality. }
        transactions: { type: array, items: { $ref: "#/components/schemas/Bytes" } }
        time: { type: [integer, "null"], description: Milliseconds since 1970. Null under ray-async. }
        change:
          description: The set that it puts in force from the next height, if any.
          oneOf: [{ $ref: "#/components/schemas/ValidatorSet" }, { type: "null" }]
    Proof:
      type: object
      description: proofs.md has every field, and says how to check them.
      required: [version, chain, height, hash]
      properties:
        version: { enum: [1, 2, 3] }
        chain: { $ref: "#/components/schemas/Hash" }
        height: { type: integer }
        hash: { $ref: "#/components/schemas/Hash" }
        id: { $ref: "#/components/schemas/Hash", description: Only for a transaction. }
        index: { type: integer, description: Only for a transaction. }
    ValidatorSet:
      type: object
      required: [number, height, hash, terms, terms_stated, validators]
      properties:
        number: { type: integer, description: The first genesis has set 0. }
        height: { type: integer, description: "Of the block that put it in force, or 0." }
        hash: { $ref: "#/components/schemas/Hash", description: "Of that block, or the chain's id." }
        terms:
          type: object
          required: [rule, max_faulty, centibits, sampling, slot_ms, block_bytes, block_transactions]
          properties:
            rule: { enum: [ray-async, ray-bft] }
            max_faulty: { type: string, description: "An exact fraction, such as 1/3." }
            centibits: { type: integer, description: "Bits, times 100." }
            sampling: { type: boolean }
            slot_ms: { type: integer }
            block_bytes: { type: integer }
            block_transactions: { type: integer }
        terms_stated: { type: boolean, description: Whether every change must now state the new terms. }
        validators:
          type: array
          items:
            type: object
            required: [name, stake, address, certificate, key]
            properties:
              name: { type: string }
              stake: { type: integer, description: It can be larger than 64 bits. }
              address: { type: string, description: "Where peers dial it, as HOST:PORT." }
              certificate: { type: string, description: In PEM. }
              key: { $ref: "#/components/schemas/Hash", description: Its Ed25519 public key. }
    Role: { enum: [validator, follower, recovering] }
    Health:
      type: object
      required: [healthy, height, role]
      properties:
        healthy: { type: boolean }
        height: { type: integer }
        role: { $ref: "#/components/schemas/Role" }
        error: { type: string }
    Peer:
      type: object
      required: [name, key, role, address, connected, differs_at, revision, bytes_in, bytes_out, bytes_queued]
      properties:
        name: { type: [string, "null"] }
        key: { type: [string, "null"] }
        role:
          enum: [validator, leaver, follower, source]
          description: A source is a node at a `join` address that is in no set that this node knows yet.
        address: { type: [string, "null"] }
        connected: { type: boolean, description: False also for a peer whose history differs. }
        differs_at: { type: [integer, "null"], description: The first height at which its history differs. }
        revision: { type: [integer, "null"], description: Of the wire on the present link. Revision 1 runs only ray-async. }
        bytes_in: { type: integer, description: Over the present link. }
        bytes_out: { type: integer }
        bytes_queued: { type: integer }
    Status:
      type: object
      required:
        [chain, name, height, hash, polls, estimate, upper_bound, beta_star, heard_stake, latency_ms, peers,
         pending, round_ms, certificate, release, role, set_number, halted, waited_ms, linked_stake,
         round_trip_ms, recovery_target, may_stop, rule, slot_ms, enough_stake, view, view_changes, conflicts,
         objection, revision, outdated_peers, sources, restored, forked, differing_peers, duplicate_keys,
         missing_blocks, earliest_whole_block, executed_height, state, diverged_height, application_error]
      properties:
        executed_height: { type: [integer, "null"], description: The application's. All four are null with none. }
        state: { type: [string, "null"], description: The hash of its state at that height. Null if it differs. }
        diverged_height: { type: [integer, "null"], description: "If it differs from the others', the first height known to." }
        application_error: { type: [string, "null"], description: Why it does not keep up with the chain. }
        chain: { $ref: "#/components/schemas/Hash" }
        name: { type: string }
        height: { type: integer, description: "Of the last final block, 0 at first." }
        hash: { $ref: "#/components/schemas/Hash", description: "Of that block, or the chain's id." }
        polls: { type: integer, description: "Polls that have fed the estimator since the node started. Under ray-bft, one for each height." }
        estimate: { type: number, description: "Dissent, an indicator. It is at least the stake that is silent." }
        upper_bound:
          type: number
          description: >-
            Chernoff's bound on dissent, an indicator: with late or lost replies it is often too low.
            1 before any poll.
        beta_star: { type: [integer, "null"], description: "2, for the two counts of votes. Null in a halt and before any poll." }
        heard_stake: { type: [number, "null"], description: The share that the last poll heard and that is still linked. }
        latency_ms: { type: [number, "null"], description: From first work on the last height to its finality. }
        peers: { type: integer, description: Connected validators that share its history. }
        pending: { type: integer, description: Transactions in the pool. }
        round_ms: { type: integer, description: "The slot, or the round in a genesis of version 1." }
        certificate: { $ref: "#/components/schemas/Certificate" }
        release: { type: string, description: The version of Snowray. }
        role: { $ref: "#/components/schemas/Role" }
        set_number: { type: integer }
        halted: { type: boolean, description: Whether work has waited 10 s with nothing final. }
        waited_ms: { type: [number, "null"], description: How long work has been pending at this height. }
        linked_stake: { type: number, description: The share of stake whose votes can reach this node. }
        round_trip_ms: { type: [number, "null"], description: "The time that three quarters of a poll's replies take or, under ray-bft, from a prevote to finality." }
        recovery_target: { type: [integer, "null"], description: "The height at which recovery ends, once known." }
        may_stop:
          type: [boolean, "null"]
          description: Whether a validator that the last change removed is no longer needed. Null for others.
        rule: { enum: [ray-bft, ray-async], description: That of the set in force. }
        slot_ms: { type: integer }
        enough_stake: { type: boolean, description: Whether the linked stake can make a block final. }
        view: { type: integer, description: Of the undecided height. Always 0 under ray-async. }
        view_changes: { type: integer, description: The views after view 0 that it has entered since it started. }
        conflicts:
          type: object
          additionalProperties: { type: integer }
          description: By a member's key, the heights at which it sent conflicting votes. Empty under ray-async.
        objection: { type: [string, "null"], description: Why it has not accepted a block of the undecided height. }
        revision: { type: integer, description: The latest revision of the wire that it speaks. }
        outdated_peers:
          type: array
          items: { type: string }
          description: The names of linked peers whose release cannot run a change of terms.
        sources: { type: integer, description: "Linked peers that share its history, and are members or were dialled by it." }
        restored: { type: boolean, description: "Whether it must recover before it votes. For a follower, that matters only if its key gets a seat." }
        forked: { type: boolean, description: Whether so much stake has another history that this node's cannot go on. }
        differing_peers:
          type: object
          additionalProperties: { type: integer }
          description: By a peer's key, the first height at which its final blocks are not this node's.
        duplicate_keys:
          type: array
          items: { type: string }
          description: The keys of peers that ran in two places in the last two minutes.
        missing_blocks:
          type: [integer, "null"]
          description: Blocks that it should have whole, and has not. Null while it counts them after a start.
        earliest_whole_block: { type: [integer, "null"], description: The height from which every block is whole. Null likewise. }
    Certificate:
      type: object
      description: The guarantee of the set in force, for its validators, max_faulty (f) and bits.
      required:
        [k, alpha, tipping_point, support_limit, threshold, validators, max_faulty, bits, model, horizon,
         sampling, progress_limit]
      properties:
        k: { type: integer, description: "The fewest draws that can finalize, or the number of validators without sampling." }
        alpha: { type: integer, description: "The least count above tipping_point of k." }
        tipping_point: { type: number, description: "The same as support_limit, or 1/2 in the async model." }
        support_limit: { type: number, description: "The share that finality must exceed: (1 + f)/2, or 1/2 + f in the async model." }
        threshold: { type: number, description: "The level of each test, as -ln epsilon." }
        validators: { type: integer }
        max_faulty: { type: number }
        bits: { type: number }
        model: { enum: [bft, async] }
        horizon: { type: integer, description: "The most samples that a validator makes for one height." }
        sampling: { type: boolean, description: "Whether the chain may sample." }
        progress_limit: { type: number, description: "The share of stake, lying or offline, from which the chain stops." }
